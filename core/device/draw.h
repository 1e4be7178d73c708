#pragma once

#include "device/value.h"

namespace tpuready::device {

// Plausible elements for a placeholder: a function of its fingerprint, its range and `seed` alone.
Array draw(const Value& value, Hash seed);

// Replaces the NaNs and infinities that arithmetic on drawn numbers made by chance.
Array without_accidents(const Array& computed, const Value& value, Hash seed);

}  // namespace tpuready::device
