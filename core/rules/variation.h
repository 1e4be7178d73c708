// What changes between the programs of a series, and at which line.
#pragma once

#include "rules/rules.h"

namespace tpuready::rules {

struct Variation {
  enum class Of : std::uint8_t { kNothing, kInput, kShape, kNumber, kLength } of = Of::kNothing;
  std::string text;
  Location location;  // The first of the user's lines that it shows at, if any is recorded.
};

Variation variation_in(const rehearsal::Series& series, const Evidence& evidence);

}  // namespace tpuready::rules
