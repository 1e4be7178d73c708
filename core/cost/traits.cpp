#include "cost/traits.h"

#include <algorithm>
#include <unordered_set>

namespace tpuready::cost {
namespace {

void note_collective(Traits& traits, const hlo::Instruction& instruction) {
  traits.communicates = true;
  const bool is_all_reduce = instruction.opcode == "all-reduce";
  traits.splits_work |= !is_all_reduce;
  if (!is_all_reduce && instruction.opcode != "reduce-scatter") return;
  for (const hlo::ShapePtr& array : leaves(instruction.shape)) {
    traits.reduces_arrays |= array->count > 1;
  }
}

void count_ops(Traits& traits, const device::Program& program) {
  std::unordered_set<std::string_view> opcodes;
  for (const auto& computation : program.module().computations) {
    for (const device::Step& step : program.routine(*computation).steps) {
      if (step.action == device::Action::kSkip) continue;
      const hlo::Instruction& instruction = step.instruction;
      ++traits.instructions;
      const std::string_view opcode = instruction.opcode;
      if (opcodes.insert(opcode).second) traits.family += hash_text(opcode);
      traits.products += opcode == "dot" || opcode == "convolution" ? 1 : 0;
      if (step.action == device::Action::kCollective) note_collective(traits, instruction);
    }
  }
  traits.splits_work |= opcodes.contains("partition-id") || opcodes.contains("replica-id");
}

void count_averaged(Traits& traits, const Graph& graph, std::int64_t cores) {
  const std::vector<Node>& nodes = graph.nodes;
  std::vector<bool> feeds_product(nodes.size());
  for (Id id = nodes.size(); id-- > 0;) {
    const Node& node = nodes[id];
    if (feeds_product[id] || node.kind == Kind::kMatrix || node.kind == Kind::kControl) {
      for (const Id operand : node.operands) feeds_product[operand] = true;
    } else if (node.kind == Kind::kCollective && node.opcode() == "all-reduce") {
      const std::vector<Dims>& groups = node.instruction->attributes->groups;
      if (!groups.empty() && std::ssize(groups[0]) != cores) continue;
      for (const Id operand : node.operands) ++traits.averaged[nodes[operand].shape->count];
    }
  }
}

void count_reuse(Traits& traits, const Graph& graph) {
  const std::vector<Node>& nodes = graph.nodes;
  std::vector<std::int64_t> uses(nodes.size());
  for (const Node& node : nodes) {
    if (node.kind != Kind::kMatrix) continue;
    for (Id source : node.operands) {
      // A slice of an array is another array; its transpose or its cast is the same.
      while (nodes[source].is_fusible() && nodes[source].operands.size() == 1 &&
             nodes[nodes[source].operands[0]].shape->count == nodes[source].shape->count) {
        source = nodes[source].operands[0];
      }
      if (nodes[source].kind != Kind::kArgument) continue;
      // Of a backward pass no line is known, so the frame is that of the last one that has any.
      if (++uses[source] <= traits.most_reuse) continue;
      traits.most_reuse = uses[source];
      if (node.instruction->frame != 0) traits.reuse_frame = node.instruction->frame;
    }
  }
}

}  // namespace

Traits traits_of(const device::Program& program, const Graph& graph, std::int64_t cores) {
  Traits traits;
  count_ops(traits, program);
  if (traits.reduces_arrays) count_averaged(traits, graph, cores);
  count_reuse(traits, graph);
  return traits;
}

}  // namespace tpuready::cost
