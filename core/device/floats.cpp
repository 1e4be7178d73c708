#include "device/floats.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

namespace tpuready::device {
namespace {

struct Format {
  explicit Format(const hlo::TypeInfo& type)
      : mantissa_bits(type.bits - 1 - type.exponent_bits),
        bias((1 << (type.exponent_bits - 1)) - 1),
        sign(std::uint64_t{1} << (type.bits - 1)),
        // f8e4m3fn spends its top exponent on numbers, and has one NaN and no infinity.
        overflow(type.type == hlo::Type::kF8E4M3FN ? sign - 1
                                                   : sign - (std::uint64_t{1} << mantissa_bits)) {}

  double magnitude(std::uint64_t bits) const {
    const auto exponent = static_cast<int>(bits >> mantissa_bits);
    const std::uint64_t one = std::uint64_t{1} << mantissa_bits;
    const std::uint64_t mantissa = (bits & (one - 1)) | (exponent > 0 ? one : 0);
    return std::ldexp(mantissa, std::max(exponent, 1) - bias - mantissa_bits);
  }

  int mantissa_bits;
  int bias;
  std::uint64_t sign;
  std::uint64_t overflow;  // The first code past the finite ones.
};

}  // namespace

double round_to_power(double value, int exponent) {
  return std::ldexp(std::nearbyint(std::ldexp(value, -exponent)), exponent);
}

double decode_float(std::uint32_t bits, const hlo::TypeInfo& type) {
  if (type.type == hlo::Type::kBF16) return std::bit_cast<float>(bits << 16);
  const Format format(type);
  const std::uint64_t rest = bits & (format.sign - 1);
  double value = std::numeric_limits<double>::infinity();
  if (rest < format.overflow) {
    value = format.magnitude(rest);
  } else if (rest > format.overflow || rest == format.sign - 1) {
    value = std::numeric_limits<double>::quiet_NaN();
  }
  return (bits & format.sign) != 0 ? -value : value;
}

std::uint32_t encode_float(double value, const hlo::TypeInfo& type) {
  const Format format(type);
  const std::uint64_t sign = std::signbit(value) ? format.sign : 0;
  if (std::isnan(value)) return sign | (format.sign - 1);
  if (type.type == hlo::Type::kBF16) {
    const auto bits = std::bit_cast<std::uint32_t>(static_cast<float>(value));
    return (bits + 0x7fff + ((bits >> 16) & 1)) >> 16;
  }
  if (std::isinf(value)) return sign | format.overflow;
  if (value == 0) return sign;
  const int exponent = std::max(std::ilogb(value), 1 - format.bias);
  const auto mantissa = static_cast<std::uint64_t>(
      std::nearbyint(std::ldexp(std::abs(value), format.mantissa_bits - exponent)));
  // The mantissa's leading one adds the last 1 to the exponent, and a carry one more.
  const auto biased = static_cast<std::uint64_t>(exponent + format.bias - 1);
  return sign | std::min((biased << format.mantissa_bits) + mantissa, format.overflow);
}

double largest_finite(const hlo::TypeInfo& type) {
  const Format format(type);
  return format.magnitude(format.overflow - 1);
}

}  // namespace tpuready::device
