// Floating-point formats narrower than the host's.
#pragma once

#include <cstdint>

#include "hlo/shape.h"

namespace tpuready::device {

double decode_float(std::uint32_t bits, const hlo::TypeInfo& type);
std::uint32_t encode_float(double value, const hlo::TypeInfo& type);

// To the nearest multiple of 2^exponent, ties to even.
double round_to_power(double value, int exponent);

double largest_finite(const hlo::TypeInfo& type);

}  // namespace tpuready::device
