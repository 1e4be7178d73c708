#include "device/ops/table.h"

#include <algorithm>
#include <unordered_map>

#include "base/error.h"

namespace tpuready::device {
namespace {

std::vector<Op> make_table() {
  std::vector<Op> ops;
  for (auto family : {elementwise_ops, movement_ops, indexing_ops, reduction_ops, sorting_ops}) {
    const std::vector<Op> more = family();
    ops.insert(ops.end(), more.begin(), more.end());
  }
  const auto add = [&](Role role, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) ops.push_back({name, role, nullptr, kAnyFamily, 0});
  };
  add(Role::kCollective,
      {"all-gather", "all-reduce", "all-to-all", "collective-permute", "reduce-scatter"});
  add(Role::kControl, {"add-dependency", "after-all", "call", "conditional", "constant", "copy",
                       "get-tuple-element", "opt-barrier", "parameter", "partition-id",
                       "replica-id", "tuple", "while"});
  add(Role::kPlaceholder,
      {"batch-norm-grad", "batch-norm-inference", "batch-norm-training", "cholesky", "convolution",
       "custom-call", "fft", "ragged-dot", "recv", "recv-done", "rng", "rng-bit-generator",
       "select-and-scatter", "send", "send-done", "stochastic-convert", "triangular-solve"});
  return ops;
}

bool is_scalar_glue(const hlo::Instruction& instruction) {
  const std::string& opcode = instruction.opcode;
  return opcode == "parameter" || opcode == "constant" || opcode == "tuple" ||
         opcode == "get-tuple-element" || opcode == "call" || opcode == "copy" ||
         opcode == "broadcast" || opcode == "reshape";
}

Arrays apply_to_scalars_or_arrays(const hlo::Computation& computation, Inputs arguments) {
  require(arguments.size() == computation.parameters.size(), "a call has the wrong arguments");
  std::vector<Arrays> values;
  values.reserve(computation.instructions.size());
  for (const hlo::Instruction& instruction : computation.instructions) {
    Arrays operands;
    for (const auto at : instruction.operands) {
      operands.insert(operands.end(), values[at].begin(), values[at].end());
    }
    if (instruction.opcode == "parameter") {
      values.push_back({arguments[instruction.index]});
    } else if (instruction.opcode == "constant") {
      values.push_back({Array::copy_of(instruction.shape, instruction.attributes->literal)});
    } else if (instruction.opcode == "get-tuple-element") {
      values.push_back({operands.at(instruction.index)});
    } else if (instruction.opcode == "call") {
      values.push_back(apply_to_scalars_or_arrays(*instruction.called[0], operands));
    } else if (is_scalar_glue(instruction)) {
      values.push_back(std::move(operands));
    } else {
      require(operands.size() == instruction.operands.size(), "an op on a tuple");
      values.push_back(op_named(instruction.opcode).compute(instruction, operands));
    }
  }
  return std::move(values[computation.root]);
}

}  // namespace

const std::vector<Op>& all_ops() {
  static const std::vector<Op> ops = make_table();
  return ops;
}

const Op& op_named(std::string_view opcode) {
  static const Op unknown{"", Role::kPlaceholder, nullptr, kAnyFamily, 0};
  static const auto by_name = [] {
    std::unordered_map<std::string_view, const Op*> map;
    for (const Op& op : all_ops()) map.emplace(op.name, &op);
    return map;
  }();
  const auto found = by_name.find(opcode);
  return found == by_name.end() ? unknown : *found->second;
}

bool is_elementwise(const hlo::Computation& computation) {
  for (const hlo::Instruction& instruction : computation.instructions) {
    if (instruction.shape->rank() != 0) return false;
    if (is_scalar_glue(instruction)) {
      if (instruction.opcode == "constant" && instruction.shape->is_tuple()) return false;
      if (instruction.opcode == "call" &&
          (instruction.called.size() != 1 || !is_elementwise(*instruction.called[0]))) {
        return false;
      }
      continue;
    }
    std::vector<hlo::ShapePtr> operands;
    operands.reserve(instruction.operands.size());
    for (const auto at : instruction.operands)
      operands.push_back(computation.instructions[at].shape);
    if (op_named(instruction.opcode).role != Role::kElementwise ||
        !can_compute(instruction, operands)) {
      return false;
    }
  }
  return true;
}

bool can_compute(const hlo::Instruction& instruction, std::span<const hlo::ShapePtr> operands) {
  const Op& op = op_named(instruction.opcode);
  if (op.compute == nullptr || operands.size() < op.min_operands) return false;
  for (const hlo::ShapePtr& operand : operands) {
    if (operand->is_tuple() || (only(info(operand->type).family) & op.families) == 0) return false;
  }
  const bool calculates = op.families != kAnyFamily || operands.empty();
  if (calculates && info(instruction.shape->type).family == hlo::Family::kStored) return false;
  return std::all_of(instruction.called.begin(), instruction.called.end(),
                     [](const hlo::Computation* callee) { return is_elementwise(*callee); });
}

Arrays apply_elementwise(const hlo::Computation& computation, Inputs arguments) {
  Arrays results = apply_to_scalars_or_arrays(computation, arguments);
  require(!results.empty() && !arguments.empty(), "a computation takes or gives nothing");
  // A result that depends on constants alone is still a scalar.
  for (Array& result : results) {
    if (result.dims() != arguments[0].dims()) result = filled(result, arguments[0].dims());
  }
  return results;
}

}  // namespace tpuready::device
