// Arithmetic is done in four wide types, so that each op is written once for all element types.
#pragma once

#include <algorithm>
#include <bit>
#include <complex>
#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "base/error.h"
#include "device/array.h"

namespace tpuready::device {

using Signed = std::int64_t;
using Unsigned = std::uint64_t;
using Real = double;
using Complex = std::complex<double>;

// Elements from `start` on. A one-element array stands for any number of copies.
template <typename Lane>
void load(const Array& array, std::int64_t start, std::span<Lane> lanes);

// Converts as XLA does: integers wrap, floats saturate when they become integers.
template <typename Lane>
void store(Array& array, std::int64_t start, std::span<const Lane> lanes);

template <typename Lane>
std::vector<Lane> load_all(const Array& array) {
  std::vector<Lane> lanes(array.count());
  load<Lane>(array, 0, lanes);
  return lanes;
}

template <typename Lane>
Array array_of(hlo::ShapePtr shape, const std::vector<Lane>& lanes) {
  Array array = Array::zeros(std::move(shape));
  store<Lane>(array, 0, lanes);
  return array;
}

// Calls `visit` with a zero of the lane that holds `type`.
template <typename Visit>
decltype(auto) with_lane(hlo::Type type, Visit visit) {
  switch (info(type).family) {
    case hlo::Family::kSigned: return visit(Signed{});
    case hlo::Family::kUnsigned: return visit(Unsigned{});
    case hlo::Family::kFloat: return visit(Real{});
    case hlo::Family::kComplex: return visit(Complex{});
    default: fail(Fault::kUnreadableProgram, "arithmetic on {}", info(type).name);
  }
}

// Orders floats as -NaN < -inf < -0 < 0 < inf < NaN.
template <typename Lane>
auto total_order_key(Lane value) {
  if constexpr (std::is_floating_point_v<Lane>) {
    const auto bits = std::bit_cast<Signed>(value);
    return bits < 0 ? bits ^ std::numeric_limits<Signed>::max() : bits;
  } else {
    return value;
  }
}

inline constexpr std::int64_t kChunk = 512;

// Calls `visit(start, size)` on runs short enough for their lanes to stay in cache.
template <typename Visit>
void for_each_chunk(std::int64_t count, Visit visit) {
  for (std::int64_t start = 0; start < count; start += kChunk) {
    visit(start, static_cast<std::size_t>(std::min(kChunk, count - start)));
  }
}

}  // namespace tpuready::device
