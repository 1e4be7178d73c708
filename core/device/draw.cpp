#include "device/draw.h"

#include <cmath>

#include "device/lanes.h"
#include "device/ranges.h"

namespace tpuready::device {
namespace {

// The part of the range nearest to where a model's numbers usually are.
Range window_of(const Value& value) {
  auto [lo, hi] = value.range();
  if (lo >= kUsual.hi) return {lo, std::min(hi, 2 * lo)};
  if (hi <= kUsual.lo) return {std::max(lo, 2 * hi), hi};
  hi = std::min(hi, kUsual.hi);
  // A lone number is most often a loss or a metric.
  if (value.shape->count == 1 && hi > 0) return {std::max(lo, hi / 20), hi};
  return {std::max(lo, kUsual.lo), hi};
}

Real fraction(Hash bits) { return static_cast<Real>(bits >> 11) * 0x1p-53; }

template <typename Lane, typename FromBits>
Array fill(const Value& value, Hash seed, FromBits from_bits) {
  Array array = Array::zeros(value.shape);
  const Hash stream = mix(value.fingerprint, seed);
  std::vector<Lane> lanes(std::min(kChunk, array.count()));
  for_each_chunk(array.count(), [&](std::int64_t start, std::size_t size) {
    for (std::size_t i = 0; i < size; ++i) lanes[i] = from_bits(mix(stream, start + i));
    store<Lane>(array, start, std::span(lanes).first(size));
  });
  return array;
}

}  // namespace

Array draw(const Value& value, Hash seed) {
  const Range range = value.range();
  // A second draw is of use only if it moves accuracies, which otherwise stay near one half.
  if (value.shape->type == hlo::Type::kPred && seed != 0 && range.lo < range.hi) {
    return fill<Unsigned>(value, seed, [](Hash bits) { return bits % 50; });
  }
  if (is_integral(value.shape->type)) {
    const double choices = range.hi - range.lo + 1;
    if (choices >= 0x1p64) return fill<Unsigned>(value, seed, std::identity{});
    return fill<Real>(value, seed,
                      [&](Hash bits) { return range.lo + std::floor(fraction(bits) * choices); });
  }
  const hlo::Family family = info(value.shape->type).family;
  if (family != hlo::Family::kFloat && family != hlo::Family::kComplex) {
    return Array::zeros(value.shape);
  }
  const Range window = window_of(value);
  const double width = window.lo < window.hi ? window.hi - window.lo : 0;
  return fill<Real>(value, seed, [&](Hash bits) { return window.lo + fraction(bits) * width; });
}

Array without_accidents(const Array& computed, const Value& value, Hash seed) {
  if (info(computed.type()).family != hlo::Family::kFloat) return computed;
  const Range range = value.range();
  // An infinity that the range allows was put there on purpose, as by a mask.
  const auto is_accident = [&](Real x) {
    return !std::isfinite(x) && x != range.lo && x != range.hi;
  };
  std::vector<Real> lanes = load_all<Real>(computed);
  if (std::none_of(lanes.begin(), lanes.end(), is_accident)) return computed;
  const std::vector<Real> drawn = load_all<Real>(draw(value, seed));
  for (std::size_t i = 0; i < lanes.size(); ++i) {
    if (is_accident(lanes[i])) lanes[i] = drawn[i];
  }
  return array_of(computed.shape, lanes);
}

}  // namespace tpuready::device
