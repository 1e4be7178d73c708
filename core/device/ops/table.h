// The table of ops. To compute one more, add its kernel to a family's file and a case to
// tests/evaluator.
#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "device/array.h"
#include "hlo/module.h"

namespace tpuready::device {

enum class Role : std::uint8_t {
  kElementwise,
  kMovement,  // Rearranges elements of any type.
  kReduction,
  kHeavy,  // Computed only when small and on known values.
  kCollective,
  kControl,      // Carried out by the interpreter itself.
  kPlaceholder,  // Never computed.
};

using Inputs = std::span<const Array>;
using Kernel = Arrays (*)(const hlo::Instruction&, Inputs);
using Families = unsigned;

constexpr Families only(hlo::Family family) { return 1U << static_cast<unsigned>(family); }
inline constexpr Families kAnyFamily = ~0U;
inline constexpr Families kNumbers = only(hlo::Family::kSigned) | only(hlo::Family::kUnsigned) |
                                     only(hlo::Family::kFloat) | only(hlo::Family::kComplex);

struct Op {
  std::string_view name;
  Role role;
  Kernel compute = nullptr;
  Families families = kAnyFamily;  // Of the operands.
  std::size_t min_operands = 1;
};

std::vector<Op> elementwise_ops();
std::vector<Op> movement_ops();
std::vector<Op> indexing_ops();
std::vector<Op> reduction_ops();
std::vector<Op> sorting_ops();

const std::vector<Op>& all_ops();

// An opcode that the table lacks gives placeholders.
const Op& op_named(std::string_view opcode);

// Whether the kernel takes these operand types and every computation that the op calls.
bool can_compute(const hlo::Instruction& instruction, std::span<const hlo::ShapePtr> operands);

bool is_elementwise(const hlo::Computation& computation);

// Applies a computation on scalars to whole arrays, element by element.
Arrays apply_elementwise(const hlo::Computation& computation, Inputs arguments);

Array padded(const Array& array, const Array& filler, std::span<const hlo::PadDim> padding);

}  // namespace tpuready::device
