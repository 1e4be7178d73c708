// Elementwise kernels take their dimensions from their operands, not from the instruction, so
// that the same kernel serves a reducer written for scalars.
#include <array>
#include <bit>
#include <cmath>
#include <concepts>

#include "device/floats.h"
#include "device/lanes.h"
#include "device/ops/table.h"

namespace tpuready::device {
namespace {

using hlo::Instruction;

template <typename T>
concept Integer = std::integral<T>;
template <typename T>
concept Float = std::floating_point<T>;
template <typename T>
concept Inexact = !Integer<T>;
template <typename T>
concept Ordered = Integer<T> || Float<T>;

template <typename... Cases>
struct Either : Cases... {
  using Cases::operator()...;
};
template <typename... Cases>
Either(Cases...) -> Either<Cases...>;

Array result_for(const Instruction& instruction, Inputs inputs) {
  const Array* widest = &inputs.front();
  for (const Array& input : inputs) {
    if (input.shape->rank() > widest->shape->rank()) widest = &input;
  }
  return Array::zeros(widest->dims() == instruction.shape->dims
                          ? instruction.shape
                          : hlo::array_shape(instruction.shape->type, widest->dims()));
}

template <typename Lane, typename Function>
Arrays zip(const Instruction& instruction, Inputs inputs, Function function) {
  using Result = decltype(function(Lane{}, Lane{}));
  Array result = result_for(instruction, inputs);
  const auto room = static_cast<std::size_t>(std::min(kChunk, result.count()));
  std::vector<Lane> left(room), right(room);
  std::vector<std::conditional_t<std::is_same_v<Result, bool>, Unsigned, Result>> out(room);
  for_each_chunk(result.count(), [&](std::int64_t start, std::size_t size) {
    load(inputs[0], start, std::span(left).first(size));
    if (inputs.size() > 1) load(inputs[1], start, std::span(right).first(size));
    for (std::size_t i = 0; i < size; ++i) out[i] = function(left[i], right[i]);
    store<typename decltype(out)::value_type>(result, start, std::span(out).first(size));
  });
  return {result};
}

// The width of the operands' type, for the functions that ask for it.
struct Bits {
  int count;
  Unsigned mask() const { return ~Unsigned{0} >> (64 - count); }
};

template <typename Function, typename... Lanes>
constexpr bool kTakes =
    std::is_invocable_v<Function, Lanes...> || std::is_invocable_v<Function, Lanes..., Bits>;

template <std::size_t kArity, typename Function, typename Lane>
constexpr bool kAccepts = kArity == 1 ? kTakes<Function, Lane> : kTakes<Function, Lane, Lane>;

template <typename Function, typename... Lanes>
auto call(Bits bits, Lanes... lanes) {
  if constexpr (std::is_invocable_v<Function, Lanes...>) {
    return Function{}(lanes...);
  } else {
    return Function{}(lanes..., bits);
  }
}

template <std::size_t kArity, typename Function>
Arrays kernel(const Instruction& instruction, Inputs inputs) {
  const Bits bits{info(inputs[0].type()).bits};
  return with_lane(inputs[0].type(), [&]<typename Lane>(Lane) -> Arrays {
    if constexpr (!kAccepts<kArity, Function, Lane>) {
      fail(Fault::kUnreadableProgram, "{} on the wrong type", instruction.opcode);
    } else if constexpr (kArity == 1) {
      return zip<Lane>(instruction, inputs, [=](Lane x, Lane) { return call<Function>(bits, x); });
    } else {
      return zip<Lane>(instruction, inputs,
                       [=](Lane x, Lane y) { return call<Function>(bits, x, y); });
    }
  });
}

// The op takes the type families that `Function` can be called with.
template <std::size_t kArity, typename Function>
Op op(std::string_view name, Function /*stateless*/) {
  using enum hlo::Family;
  const Families families = (kAccepts<kArity, Function, Signed> ? only(kSigned) : 0) |
                            (kAccepts<kArity, Function, Unsigned> ? only(kUnsigned) : 0) |
                            (kAccepts<kArity, Function, Real> ? only(kFloat) : 0) |
                            (kAccepts<kArity, Function, Complex> ? only(kComplex) : 0);
  return {name, Role::kElementwise, kernel<kArity, Function>, families, kArity};
}

// Signed overflow is undefined in C++, and wraps in XLA.
template <typename T>
auto wrapping(T value) {
  if constexpr (Integer<T>) {
    return static_cast<Unsigned>(value);
  } else {
    return value;
  }
}

template <Integer T>
Unsigned divide(T x, T y) {
  if (y == 0) return ~Unsigned{0};
  return std::is_signed_v<T> && y == T(-1) ? -wrapping(x) : wrapping(x / y);
}

// As XLA: an exponent with its top bit set is negative, and only its low six bits count.
template <Integer T>
Unsigned power(T base, T exponent, Bits bits) {
  const bool negative = (exponent >> (bits.count - 1) & 1) != 0;
  if (negative && base != 1 && (base & bits.mask()) != bits.mask()) return 0;
  Unsigned result = 1, square = base;
  for (Unsigned left = exponent & 63; left != 0; left >>= 1, square *= square) {
    if ((left & 1) != 0) result *= square;
  }
  return result;
}

template <typename T>
T extreme(T x, T y, bool largest) {
  if constexpr (Float<T>) {
    if (std::isnan(x) || std::isnan(y)) return x + y;
    if (x == y) return std::signbit(x) == largest ? y : x;
  }
  return (x < y) == largest ? y : x;
}

Arrays compare(const Instruction& instruction, Inputs inputs) {
  const std::string& direction = instruction.attributes->direction;
  const bool if_less = direction == "LT" || direction == "LE" || direction == "NE";
  const bool if_greater = direction == "GT" || direction == "GE" || direction == "NE";
  const bool if_equal = direction == "EQ" || direction == "LE" || direction == "GE";
  const bool if_unordered = direction == "NE";
  const bool total = instruction.attributes->total_order;
  const auto holds = [=]<typename T>(T x, T y) {
    if (x == y) return if_equal;
    if constexpr (Ordered<T>) {
      if (x < y) return if_less;
      if (x > y) return if_greater;
    }
    return if_unordered;
  };
  return with_lane(inputs[0].type(), [&]<typename Lane>(Lane) {
    return zip<Lane>(instruction, inputs, [&](Lane x, Lane y) {
      if constexpr (Float<Lane>) {
        if (total) return holds(total_order_key(x), total_order_key(y));
      }
      return holds(x, y);
    });
  });
}

Arrays select(const Instruction& instruction, Inputs inputs) {
  const Dims dims = result_for(instruction, inputs).dims();
  const auto whole = [&](const Array& array) {
    return array.dims() == dims ? array : filled(array, dims);
  };
  const Array mask = whole(inputs[0]), chosen = whole(inputs[1]), other = whole(inputs[2]);
  require(mask.type() == hlo::Type::kPred && chosen.type() == other.type(), "a bad select");
  Array result = Array::copy_of(other.shape, other.bytes());
  const std::int64_t size = result.shape->element_size();
  for (std::int64_t i = 0; i < result.count(); ++i) {
    if (mask.data()[i] != std::byte{0}) {
      std::copy_n(chosen.data() + i * size, size, result.data() + i * size);
    }
  }
  return {result};
}

Arrays clamp(const Instruction& instruction, Inputs inputs) {
  const Array raised = op_named("maximum").compute(instruction, inputs.first(2))[0];
  return op_named("minimum").compute(instruction, std::array{raised, inputs[2]});
}

Arrays bitcast(const Instruction& instruction, Inputs inputs) {
  const Array& input = inputs[0];
  const bool same_size = input.shape->element_size() == instruction.shape->element_size();
  Array result{
      same_size ? hlo::array_shape(instruction.shape->type, input.dims()) : instruction.shape,
      input.storage};
  if (result.shape->bytes() != input.shape->bytes()) {
    fail(Fault::kUnsupported, "a bitcast from {} to {}", to_string(*input.shape),
         to_string(*result.shape));
  }
  return {result};
}

Arrays reduce_precision(const Instruction& instruction, Inputs inputs) {
  const hlo::Attributes& format = *instruction.attributes;
  const auto exponent_bits = static_cast<int>(std::clamp<Signed>(format.exponent_bits, 1, 11));
  const auto mantissa_bits = static_cast<int>(std::clamp<Signed>(format.mantissa_bits, 0, 52));
  const int bias = (1 << (exponent_bits - 1)) - 1;
  const bool narrows = exponent_bits < info(inputs[0].type()).exponent_bits;
  return zip<Real>(instruction, inputs, [=](Real x, Real) {
    if (x == 0 || !std::isfinite(x)) return x;
    const Real rounded = round_to_power(x, std::ilogb(x) - mantissa_bits);
    if (narrows && std::ilogb(rounded) > bias) return std::copysign(HUGE_VAL, x);
    return narrows && std::ilogb(rounded) <= -bias ? std::copysign(0.0, x) : rounded;
  });
}

Arrays map(const Instruction& instruction, Inputs inputs) {
  return apply_elementwise(*instruction.called.at(0), inputs);
}

std::vector<Op> arithmetic_ops() {
  return {
      op<2>("add", [](auto x, decltype(x) y) { return wrapping(x) + wrapping(y); }),
      op<2>("subtract", [](auto x, decltype(x) y) { return wrapping(x) - wrapping(y); }),
      op<2>("multiply", [](auto x, decltype(x) y) { return wrapping(x) * wrapping(y); }),
      op<2>("divide", Either{[]<Integer T>(T x, T y) { return divide(x, y); },
                             []<Inexact T>(T x, T y) { return x / y; }}),
      op<2>("remainder",
            Either{[]<Integer T>(T x, T y) { return wrapping(x) - divide(x, y) * wrapping(y); },
                   []<Float T>(T x, T y) { return std::fmod(x, y); }}),
      op<2>("power", Either{[]<Integer T>(T x, T y, Bits bits) { return power(x, y, bits); },
                            []<Float T>(T x, T y) { return std::pow(x, y); }}),
      op<2>("maximum", []<Ordered T>(T x, T y) { return extreme(x, y, true); }),
      op<2>("minimum", []<Ordered T>(T x, T y) { return extreme(x, y, false); }),
      op<2>("atan2", []<Float T>(T x, T y) { return std::atan2(x, y); }),
      op<2>("complex", []<Float T>(T x, T y) { return Complex(x, y); }),
      op<1>("convert", [](auto x) { return x; }),
      op<1>("negate", [](auto x) { return -wrapping(x); }),
      op<1>("abs",
            Either{[](Integer auto x) { return std::cmp_less(x, 0) ? -wrapping(x) : wrapping(x); },
                   [](Inexact auto x) { return std::abs(x); }}),
      op<1>("sign", []<Ordered T>(T x) { return x > 0 ? T(1) : (x < T(0) ? T(-1) : x); }),
      op<1>("real", [](Inexact auto x) { return std::real(x); }),
      op<1>("imag", [](Inexact auto x) { return std::imag(x); }),
      op<1>("is-finite", [](Float auto x) -> bool { return std::isfinite(x); }),
      op<1>("floor", [](Float auto x) { return std::floor(x); }),
      op<1>("ceil", [](Float auto x) { return std::ceil(x); }),
      op<1>("round-nearest-afz", [](Float auto x) { return std::round(x); }),
      op<1>("round-nearest-even", [](Float auto x) { return std::nearbyint(x); }),
      op<1>("sqrt", [](Float auto x) { return std::sqrt(x); }),
      op<1>("rsqrt", [](Float auto x) { return 1 / std::sqrt(x); }),
      op<1>("cbrt", [](Float auto x) { return std::cbrt(x); }),
      op<1>("exponential", [](Inexact auto x) { return std::exp(x); }),
      op<1>("exponential-minus-one", [](Float auto x) { return std::expm1(x); }),
      op<1>("log", [](Float auto x) { return std::log(x); }),
      op<1>("log-plus-one", [](Float auto x) { return std::log1p(x); }),
      op<1>("logistic", [](Float auto x) { return 1 / (1 + std::exp(-x)); }),
      op<1>("erf", [](Float auto x) { return std::erf(x); }),
      op<1>("sine", [](Float auto x) { return std::sin(x); }),
      op<1>("cosine", [](Float auto x) { return std::cos(x); }),
      op<1>("tan", [](Float auto x) { return std::tan(x); }),
      op<1>("tanh", [](Float auto x) { return std::tanh(x); }),
  };
}

std::vector<Op> bit_ops() {
  return {
      op<2>("and", []<Integer T>(T x, T y) { return x & y; }),
      op<2>("or", []<Integer T>(T x, T y) { return x | y; }),
      op<2>("xor", []<Integer T>(T x, T y) { return x ^ y; }),
      op<1>("not", [](Integer auto x, Bits bits) { return ~wrapping(x) & bits.mask(); }),
      op<2>("shift-left",
            []<Integer T>(T x, T y, Bits bits) {
              return wrapping(y) < Unsigned(bits.count) ? wrapping(x) << y : 0;
            }),
      op<2>("shift-right-logical",
            []<Integer T>(T x, T y, Bits bits) {
              return wrapping(y) < Unsigned(bits.count) ? (x & bits.mask()) >> y : 0;
            }),
      op<2>("shift-right-arithmetic",
            []<Integer T>(T x, T y, Bits bits) {
              const int spare = 64 - bits.count;
              const Signed extended = static_cast<Signed>(wrapping(x) << spare) >> spare;
              return extended >> std::min<Unsigned>(y, 63);
            }),
      op<1>("popcnt",
            [](Integer auto x, Bits bits) -> Signed { return std::popcount(x & bits.mask()); }),
      op<1>("count-leading-zeros",
            [](Integer auto x, Bits bits) -> Signed {
              return std::countl_zero(x & bits.mask()) - (64 - bits.count);
            }),
  };
}

}  // namespace

std::vector<Op> elementwise_ops() {
  using enum Role;
  std::vector<Op> ops = {
      {"compare", kElementwise, compare, kNumbers, 2},
      {"select", kElementwise, select, kAnyFamily, 3},
      {"clamp", kElementwise, clamp, kNumbers & ~only(hlo::Family::kComplex), 3},
      {"bitcast-convert", kElementwise, bitcast},
      {"reduce-precision", kElementwise, reduce_precision, only(hlo::Family::kFloat)},
      {"map", kElementwise, map},
  };
  for (const auto& more : {arithmetic_ops(), bit_ops()}) {
    ops.insert(ops.end(), more.begin(), more.end());
  }
  return ops;
}

}  // namespace tpuready::device
