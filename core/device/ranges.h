// Interval arithmetic for values that are not computed.
#pragma once

#include <string_view>

#include "device/value.h"
#include "hlo/module.h"

namespace tpuready::device {

// What a skipped matrix product or convolution is taken to give.
inline constexpr Range kUsual{-2, 2};

struct RangeQuery {
  const hlo::Instruction& instruction;
  std::span<const ValuePtr> operands;
  std::size_t output;
  const hlo::Shape& shape;  // Of that output.

  Range operator[](std::size_t operand) const {
    return operand < operands.size() ? operands[operand]->range() : Range{};
  }
};

using RangeRule = Range (*)(const RangeQuery&);

RangeRule range_rule(std::string_view opcode);

// Applies `rule`, and fits its answer to the output's type.
Range range_from(RangeRule rule, const RangeQuery& query);

Range range_of(const Array& array);

}  // namespace tpuready::device
