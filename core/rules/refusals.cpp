#include "rules/refusals.h"

#include <algorithm>
#include <array>
#include <bit>

namespace tpuready::rules {
namespace {

using enum hlo::Type;
using Types = std::uint64_t;

template <typename... Type>
constexpr Types any_of(Type... types) {
  return ((Types{1} << static_cast<unsigned>(types)) | ...);
}

constexpr Types kLongs = any_of(kS64, kU64), kComplex = any_of(kC64, kC128);
constexpr Types kEmulated = kLongs | kComplex | any_of(kF64);

bool always(const LiveOp& /*op*/) { return true; }

const std::string& reducer_of(const LiveOp& op) {
  const hlo::Computation& reducer = *op.instruction().called.at(0);
  return reducer.instructions[reducer.root].opcode;
}

bool is_no_sum(const LiveOp& op) { return reducer_of(op) != "add"; }

bool reads_a_double(const LiveOp& op) { return op.operand(0).shape->type == kF64; }

// The upper halves come out unsigned, which the next op on integers does not expect.
bool has_signed_bits_in_use(const LiveOp& op) {
  const auto& all = op.parent.instructions;
  const auto at = static_cast<std::uint32_t>(&op.instruction() - all.data());
  return reads_a_double(op) && op.instruction().shape->type == kS64 &&
         std::any_of(all.begin() + at, all.end(), [&](const hlo::Instruction& user) {
           return user.shape->type == kS64 && std::ranges::count(user.operands, at) > 0;
         });
}

struct Row {
  std::string_view ops;  // Between spaces; empty for any op.
  Types types;           // Of an operand or a result.
  Libtpu until;          // The newest version that refuses it.
  bool (*applies)(const LiveOp&) = always;
};

constexpr std::array kRefused = {
    Row{" dot convolution ", kLongs, Libtpu::k55},
    Row{" ragged-dot ", kLongs | any_of(kF64), Libtpu::k55},
    Row{" ResizeBilinear ResizeBilinearGrad ResizeNearest ResizeNearestGrad ", kEmulated,
        Libtpu::k55},
    Row{" fft ", any_of(kF64, kC128), Libtpu::k55},
    Row{" select-and-scatter reduce-precision ", any_of(kF64), Libtpu::k55},
    Row{" rng ", kLongs | any_of(kF64), Libtpu::k42},
    Row{" clamp ", kComplex, Libtpu::k55},
    Row{" LuDecomposition ", any_of(kF16, kBF16), Libtpu::k55},
    Row{" LuDecomposition ", any_of(kF64, kC128), Libtpu::k42},
    Row{" all-reduce ", kComplex, Libtpu::k55, is_no_sum},
    Row{" all-reduce ", kEmulated, Libtpu::k42, is_no_sum},
    Row{" all-reduce ", any_of(kU64, kC128), Libtpu::k42},
    Row{" reduce-scatter ", kEmulated & ~any_of(kS64), Libtpu::k42},
    Row{" reduce-scatter ", any_of(kS64), Libtpu::k21},
    Row{" bitcast-convert ", any_of(kF64), Libtpu::k42, has_signed_bits_in_use},
    Row{" bitcast-convert ", any_of(kF64), Libtpu::k21, reads_a_double},
    Row{" abs atan2 convert divide exponential-minus-one logistic power rsqrt sign tan tanh iota "
        "scatter cholesky triangular-solve Eigh Qr all-gather all-to-all collective-permute ",
        any_of(kC128), Libtpu::k42},
    Row{"", any_of(kC128), Libtpu::k21},
};

// Beside the elementwise ones. Products, sorts and control flow may mix precisions.
constexpr std::string_view kOfOnePrecision =
    " batch-norm-grad batch-norm-inference batch-norm-training concatenate dynamic-update-slice "
    "pad reduce scatter select-and-scatter triangular-solve ";

bool lists(std::string_view words, const std::string& word) {
  for (std::size_t at = 0; !word.empty() && (at = words.find(word, at + 1)) != words.npos;) {
    if (words[at - 1] == ' ' && words[at + word.size()] == ' ') return true;
  }
  return false;
}

Types types_in(const hlo::Shape& shape) {
  Types types = any_of(shape.type);
  for (const hlo::ShapePtr& part : shape.parts) types |= types_in(*part);
  return types;
}

bool is_floating(hlo::Type type) { return info(type).name.starts_with('f') || type == kBF16; }

std::optional<Refusal> mixture_in(const LiveOp& op) {
  std::optional<hlo::Type> first;
  for (std::size_t i = 0; i < op.instruction().operands.size(); ++i) {
    const hlo::Type type = op.operand(i).shape->type;
    if (!is_floating(type)) continue;
    if (!first) first = type;
    if (type == *first) continue;
    if (op.step.op.role != device::Role::kElementwise && !lists(kOfOnePrecision, op.name())) break;
    return Refusal{op.name(), *first, type};
  }
  return std::nullopt;
}

}  // namespace

const std::string& LiveOp::name() const {
  const std::string& target = instruction().attributes->custom_call_target;
  return target.empty() ? instruction().opcode : target;
}

std::vector<LiveOp> live_ops(const device::Program& program) {
  const hlo::Module& module = program.module();
  std::vector<LiveOp> ops;
  std::vector<bool> is_called(module.computations.size());
  is_called[module.entry->position] = true;
  for (std::size_t at = module.computations.size(); at-- > 0;) {
    if (!is_called[at]) continue;
    for (const device::Step& step : program.routine(*module.computations[at]).steps) {
      if (step.action == device::Action::kSkip) continue;
      ops.push_back({step, *module.computations[at]});
      for (const hlo::Computation* callee : step.instruction.called) {
        is_called[callee->position] = true;
      }
    }
  }
  return ops;
}

std::optional<Refusal> refusal_of(const LiveOp& op, Libtpu libtpu) {
  if (std::optional<Refusal> mixture = mixture_in(op)) return mixture;
  // The partitioner adds its collectives after 64-bit types have been split, and in a sharded
  // program they look like the script's own.
  if (op.instruction().attributes->has_channel) return std::nullopt;
  Types types = types_in(*op.instruction().shape);
  // A tuple is judged where it is made.
  for (std::size_t i = 0; i < op.instruction().operands.size(); ++i) {
    types |= any_of(op.operand(i).shape->type);
  }
  for (const Row& row : kRefused) {
    const Types refused = types & row.types;
    if (refused == 0 || libtpu > row.until) continue;
    if (!(row.ops.empty() || lists(row.ops, op.name())) || !row.applies(op)) continue;
    return Refusal{row.applies == is_no_sum ? op.name() + " by " + reducer_of(op) : op.name(),
                   static_cast<hlo::Type>(std::bit_width(refused) - 1)};
  }
  return std::nullopt;
}

}  // namespace tpuready::rules
