// What libtpu's compiler refuses. docs/types.md gives the method.
#pragma once

#include <optional>
#include <vector>

#include "device/program.h"

namespace tpuready::rules {

// The versions that were measured, as in 0.0.21.
enum class Libtpu : std::uint8_t { k21 = 21, k42 = 42, k55 = 55 };

// An instruction that a program needs, and the computation that holds its operands.
struct LiveOp {
  const device::Step& step;
  const hlo::Computation& parent;

  const hlo::Instruction& instruction() const { return step.instruction; }
  const hlo::Instruction& operand(std::size_t i) const {
    return parent.instructions[step.instruction.operands.at(i)];
  }

  // Its opcode, or a custom call's target.
  const std::string& name() const;
};

// Without dead code; callers come before their callees.
std::vector<LiveOp> live_ops(const device::Program& program);

struct Refusal {
  std::string op;
  hlo::Type type;
  std::optional<hlo::Type> mixed_with = {};  // Either type alone would do.
};

std::optional<Refusal> refusal_of(const LiveOp& op, Libtpu libtpu);

}  // namespace tpuready::rules
