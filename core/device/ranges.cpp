#include "device/ranges.h"

#include <cmath>
#include <cstring>
#include <unordered_map>

#include "device/floats.h"
#include "device/lanes.h"

namespace tpuready::device {
namespace {

using Query = const RangeQuery&;

// Rules stop here, so that a bound is infinite only where a known value is.
constexpr double kHuge = 1e30;
constexpr double kLogOfHuge = 69;
// Larger float arrays are weights and images, whose ranges are not worth a pass over them.
constexpr std::int64_t kMostFloatsToScan = 1 << 16;

Range hull(Range a, Range b) { return {std::min(a.lo, b.lo), std::max(a.hi, b.hi)}; }

Range hull_of(Query in, std::size_t count) {
  Range range = in[0];
  for (std::size_t i = 1; i < count; ++i) range = hull(range, in[i]);
  return range;
}

Range limits_of(const hlo::TypeInfo& type) {
  const double size = std::ldexp(1, type.bits);
  if (type.family == hlo::Family::kSigned) return {-size / 2, size / 2 - 1};
  if (type.family == hlo::Family::kUnsigned) return {0, size - 1};
  const bool narrow = type.family == hlo::Family::kFloat && type.exponent_bits < 8;
  const double largest = narrow ? largest_finite(type) : kHuge;
  return {-largest, largest};
}

Range product(Range a, Range b) {
  const auto times = [](double x, double y) { return x == 0 || y == 0 ? 0 : x * y; };
  const auto [lo, hi] =
      std::minmax({times(a.lo, b.lo), times(a.lo, b.hi), times(a.hi, b.lo), times(a.hi, b.hi)});
  return {lo, hi};
}

Range reciprocal(Range a) {
  if (a.lo < 0 && a.hi > 0) return {-kHuge, kHuge};
  return {a.hi == 0 ? -kHuge : 1 / a.hi, a.lo == 0 ? kHuge : 1 / a.lo};
}

Range magnitude(Range a) { return {std::max({a.lo, -a.hi, 0.0}), std::max(-a.lo, a.hi)}; }

Range root(Range a) { return {std::sqrt(std::max(a.lo, 0.0)), std::sqrt(std::max(a.hi, 0.0))}; }

bool is_self(Query in) {
  return in.operands.size() == 2 && in.operands[0]->fingerprint == in.operands[1]->fingerprint;
}

Range multiply(Query in) {
  return is_self(in) ? product(magnitude(in[0]), magnitude(in[0])) : product(in[0], in[1]);
}

Range compare(Query in) {
  const std::string& direction = in.instruction.attributes->direction;
  const Range a = in[0], b = in[1];
  const bool less = !is_self(in) && a.lo < b.hi, greater = !is_self(in) && a.hi > b.lo;
  const bool equal = a.lo <= b.hi && b.lo <= a.hi;
  const auto range = [](bool can_hold, bool can_fail) {
    return Range{can_fail ? 0.0 : 1.0, can_hold ? 1.0 : 0.0};
  };
  if (direction == "EQ") return range(equal, less || greater);
  if (direction == "NE") return range(less || greater, equal);
  if (direction == "LT") return range(less, equal || greater);
  if (direction == "LE") return range(less || equal, greater);
  if (direction == "GT") return range(greater, less || equal);
  return range(greater || equal, less);
}

Range select(Query in) {
  if (in[0].lo == in[0].hi) return in[in[0].lo != 0 ? 1 : 2];
  return hull(in[1], in[2]);
}

Range convert(Query in) {
  const Range a = in[0];
  if (in.shape.type == hlo::Type::kPred) {
    return {a.lo > 0 || a.hi < 0 ? 1.0 : 0.0, a.lo != 0 || a.hi != 0 ? 1.0 : 0.0};
  }
  if (in.operands.empty() || is_integral(in.operands[0]->shape->type)) return a;
  const Range limits = is_integral(in.shape.type) ? limits_of(info(in.shape.type)) : a;
  return {std::clamp(a.lo, limits.lo, limits.hi), std::clamp(a.hi, limits.lo, limits.hi)};
}

Range anything(Query in) { return limits_of(info(in.shape.type)); }

Range bitwise_and(Query in) {
  if (in.shape.type == hlo::Type::kPred) return product(in[0], in[1]);
  if (in[0].lo < 0 && in[1].lo < 0) return anything(in);
  return {0, std::min(in[0].lo < 0 ? kHuge : in[0].hi, in[1].lo < 0 ? kHuge : in[1].hi)};
}

Range bitwise_or(Query in) {
  if (in[0].lo < 0 || in[1].lo < 0) return anything(in);
  const double hi = in[0].hi + in[1].hi;
  return {std::max(in[0].lo, in[1].lo), in.shape.type == hlo::Type::kPred ? std::min(hi, 1.0) : hi};
}

Range shift_right(Query in) {
  if (in[0].lo < 0) return anything(in);
  return {0, in[0].hi / std::exp2(std::max(in[1].lo, 0.0))};
}

Range bitcast(Query in) {
  const bool whole = !in.operands.empty() && is_integral(in.operands[0]->shape->type);
  if (whole && is_integral(in.shape.type) && in.shape.count == in.operands[0]->shape->count) {
    return in[0];
  }
  // Random floats are made as bits in [1, 2), from which 1 is then taken.
  return is_integral(in.shape.type) ? anything(in) : Range{1, 2};
}

bool reducer_adds(Query in) {
  if (in.instruction.called.empty() || in.shape.type == hlo::Type::kPred) return false;
  const hlo::Computation& reducer = *in.instruction.called[0];
  return reducer.instructions[reducer.root].opcode == "add";
}

Range sum(Range a, Range b) { return {a.lo + b.lo, a.hi + b.hi}; }

// The starting values are left out: they are identities, such as -inf for a maximum.
Range reduce(Query in) {
  if (!reducer_adds(in) || in.operands.empty()) return in[in.output];
  const double terms = in.operands[0]->shape->count / std::max<double>(in.shape.count, 1);
  return product(in[0], {terms, terms});
}

Range reduce_window(Query in) {
  double terms = 1;
  for (const hlo::WindowDim& dim : in.instruction.attributes->window) terms *= dim.size;
  return reducer_adds(in) ? product(in[0], {1, terms}) : in[in.output];
}

Range all_reduce(Query in) {
  if (!reducer_adds(in)) return hull_of(in, in.operands.size());
  Range total;
  for (std::size_t i = 0; i < in.operands.size(); ++i) total = sum(total, in[i]);
  return total;
}

Range scatter(Query in) {
  const Range base = in[in.output], update = in[in.operands.size() / 2 + 1 + in.output];
  return hull(base, reducer_adds(in) ? sum(base, update) : update);
}

Range positions_along(const Dims& dims, std::int64_t axis) {
  return {0, axis >= 0 && axis < std::ssize(dims) ? std::max(dims[axis] - 1.0, 0.0) : 0};
}

Range iota(Query in) {
  const Dims& axes = in.instruction.dimensions;
  return positions_along(in.shape.dims, axes.empty() ? 0 : axes[0]);
}

Range top_k(Query in) {
  if (in.output == 0 || in.operands.empty()) return in[0];
  return positions_along(in.operands[0]->shape->dims, in.operands[0]->shape->rank() - 1);
}

Range usual(Query in) { return is_integral(in.shape.type) ? Range{0, 1} : kUsual; }

Range custom_call(Query in) {
  return in.instruction.attributes->custom_call_target.starts_with("Resize") ? in[0] : usual(in);
}

Range contraction(Query in) {
  return in[0].lo >= 0 && in[1].lo >= 0 ? Range{0, usual(in).hi} : usual(in);
}

Range first(Query in) { return in[0]; }
Range first_two(Query in) { return hull(in[0], in[1]); }

template <double (*kRising)(double)>
Range rising(Query in) {
  return {kRising(in[0].lo), kRising(in[0].hi)};
}

double bounded_exp(double x) { return std::exp(std::min(x, kLogOfHuge)); }
double bounded_log(double x) { return std::log(std::max(x, 1 / kHuge)); }
double bounded_log1p(double x) { return bounded_log(1 + x); }
double logistic(double x) { return 1 / (1 + std::exp(-x)); }

const std::unordered_map<std::string_view, RangeRule> kRules = {
    {"abs", [](Query in) { return magnitude(in[0]); }},
    {"add", [](Query in) { return sum(in[0], in[1]); }},
    {"all-reduce", all_reduce},
    {"and", bitwise_and},
    {"batch-norm-training",
     [](Query in) {
       return in.output == 2 ? Range{0.5, 2} : kUsual;
     }},
    {"bitcast-convert", bitcast},
    {"broadcast", first},
    {"ceil", rising<std::ceil>},
    {"clamp",
     [](Query in) {
       return Range{std::min(std::max(in[0].lo, in[1].lo), in[2].lo),
                    std::min(std::max(in[0].hi, in[1].hi), in[2].hi)};
     }},
    {"compare", compare},
    {"concatenate", [](Query in) { return hull_of(in, in.operands.size()); }},
    {"convert", convert},
    {"convolution", contraction},
    {"cosine",
     [](Query) {
       return Range{-1, 1};
     }},
    {"custom-call", custom_call},
    {"divide", [](Query in) { return product(in[0], reciprocal(in[1])); }},
    {"dot", contraction},
    {"dynamic-slice", first},
    {"dynamic-update-slice", first_two},
    {"erf", rising<std::erf>},
    {"exponential", rising<bounded_exp>},
    {"floor", rising<std::floor>},
    {"gather", first},
    {"iota", iota},
    {"is-finite",
     [](Query in) {
       return Range{std::isinf(magnitude(in[0]).hi) ? 0.0 : 1.0, 1};
     }},
    {"log", rising<bounded_log>},
    {"log-plus-one", rising<bounded_log1p>},
    {"logistic", rising<logistic>},
    {"maximum",
     [](Query in) {
       return Range{std::max(in[0].lo, in[1].lo), std::max(in[0].hi, in[1].hi)};
     }},
    {"minimum",
     [](Query in) {
       return Range{std::min(in[0].lo, in[1].lo), std::min(in[0].hi, in[1].hi)};
     }},
    {"multiply", multiply},
    {"negate",
     [](Query in) {
       return Range{-in[0].hi, -in[0].lo};
     }},
    {"not",
     [](Query in) {
       return in.shape.type == hlo::Type::kPred ? Range{1 - in[0].hi, 1 - in[0].lo} : anything(in);
     }},
    {"or", bitwise_or},
    {"pad", first_two},
    {"power",
     [](Query in) {
       return in[0].lo >= 0 || in[1].lo == 2 ? Range{0, 2} : usual(in);
     }},
    {"reduce", reduce},
    {"reduce-precision", first},
    {"reduce-window", reduce_window},
    {"remainder",
     [](Query in) {
       const double most = magnitude(in[1]).hi - (is_integral(in.shape.type) ? 1 : 0);
       return Range{std::min(0.0, std::max(in[0].lo, -most)),
                    std::max(0.0, std::min(in[0].hi, most))};
     }},
    {"reshape", first},
    {"reverse", first},
    {"rng", first_two},
    {"rng-bit-generator", anything},
    {"round-nearest-afz", rising<std::round>},
    {"round-nearest-even", rising<std::nearbyint>},
    {"rsqrt", [](Query in) { return reciprocal(root(in[0])); }},
    {"scatter", scatter},
    {"select", select},
    {"shift-left", anything},
    {"shift-right-logical", shift_right},
    {"sign",
     [](Query in) {
       return Range{in[0].lo < 0 ? -1.0 : 0.0, 1};
     }},
    {"sine",
     [](Query) {
       return Range{-1, 1};
     }},
    {"slice", first},
    {"sort", [](Query in) { return in[in.output]; }},
    {"sqrt", [](Query in) { return root(in[0]); }},
    {"subtract",
     [](Query in) {
       return Range{in[0].lo - in[1].hi, in[0].hi - in[1].lo};
     }},
    {"tanh", rising<std::tanh>},
    {"topk", top_k},
    {"transpose", first},
    {"xor", anything},
};

}  // namespace

RangeRule range_rule(std::string_view opcode) {
  const auto found = kRules.find(opcode);
  return found == kRules.end() ? usual : found->second;
}

Range range_from(RangeRule rule, const RangeQuery& query) {
  const Range range = rule(query);
  if (!(range.lo <= range.hi)) return usual(query);
  const Range limits = limits_of(info(query.shape.type));
  if (is_integral(query.shape.type)) {
    const Range whole{std::trunc(range.lo), std::trunc(range.hi)};
    return whole.lo < limits.lo || whole.hi > limits.hi ? limits : whole;
  }
  const auto fit = [&](double x) {
    return std::isinf(x) ? x : std::clamp(x, limits.lo, limits.hi);
  };
  return {fit(range.lo), fit(range.hi)};
}

Range range_of(const Array& array) {
  const bool small_floats =
      info(array.type()).family == hlo::Family::kFloat && array.count() <= kMostFloatsToScan;
  if (array.count() == 0 || !(small_floats || is_integral(array.type()))) return kUsual;
  // Broadcasts of a scalar are most of what is asked about, and memcmp finds them fastest.
  const auto bytes = array.bytes();
  const std::size_t shifted = bytes.size() - array.shape->element_size();
  const bool uniform = std::memcmp(bytes.data(), bytes.last(shifted).data(), shifted) == 0;
  const std::int64_t count = uniform ? 1 : array.count();

  Range range{HUGE_VAL, -HUGE_VAL};
  std::vector<Real> lanes(std::min(kChunk, count));
  for_each_chunk(count, [&](std::int64_t start, std::size_t size) {
    load(array, start, std::span(lanes).first(size));
    for (std::size_t i = 0; i < size; ++i) {
      if (lanes[i] < range.lo || lanes[i] > range.hi) range = hull(range, {lanes[i], lanes[i]});
    }
  });
  return range.lo <= range.hi ? range : kUsual;
}

}  // namespace tpuready::device
