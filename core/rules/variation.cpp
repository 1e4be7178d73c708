#include "rules/variation.h"

#include <algorithm>

#include "device/lanes.h"

namespace tpuready::rules {
namespace {

using hlo::Instruction;
using Of = Variation::Of;

std::string describe_change(const hlo::Shape& before, const hlo::Shape& after) {
  std::string text =
      fmt::format("{} in one step, {} in another", to_string(after), to_string(before));
  if (before.rank() != after.rank() || before.dims == after.dims) return text;
  const auto axis = std::mismatch(before.dims.begin(), before.dims.end(), after.dims.begin()).first;
  return fmt::format("{} (dimension {})", text, axis - before.dims.begin());
}

std::optional<std::string> scalar_in(const Instruction& constant) {
  const hlo::ShapePtr& shape = constant.shape;
  const bool is_float = info(shape->type).family == hlo::Family::kFloat;
  if (shape->is_tuple() || shape->count != 1 || !(is_float || is_integral(shape->type))) return {};
  const auto array = device::Array::copy_of(shape, constant.attributes->literal);
  return is_float ? fmt::format("{:.4g}", device::load_all<device::Real>(array)[0])
                  : fmt::format("{}", device::load_all<device::Signed>(array)[0]);
}

Variation describe(const Instruction& before, const Instruction& after) {
  if (before.opcode != after.opcode) {
    return {Of::kLength, "the number of ops changes, as when a Python loop's length does", {}};
  }
  if (*before.shape != *after.shape) {
    return {
        Of::kShape, "an array changes shape: " + describe_change(*before.shape, *after.shape), {}};
  }
  if (after.opcode != "constant") {
    return {Of::kNumber, fmt::format("a Python number in a {} op changes", after.opcode), {}};
  }
  const auto first = scalar_in(before), second = scalar_in(after);
  if (first && second) {
    return {Of::kNumber,
            fmt::format("a constant changes: {} in one step, {} in another", *second, *first),
            {}};
  }
  return {Of::kNumber, fmt::format("a constant {} changes", to_string(*after.shape)), {}};
}

// The first difference gives the words, and the first with one of the user's lines the place.
void compare(const hlo::Computation& before, const hlo::Computation& after,
             const std::function<Location(const Instruction&)>& locate, Variation& found) {
  const std::size_t count = std::min(before.instructions.size(), after.instructions.size());
  std::vector<bool> differs(count);
  for (std::size_t i = 0; i < count && !found.location; ++i) {
    const Instruction &old = before.instructions[i], &now = after.instructions[i];
    const bool is_changed = old.identity != now.identity || *old.shape != *now.shape;
    differs[i] = is_changed || std::any_of(now.operands.begin(), now.operands.end(),
                                           [&](std::uint32_t at) { return differs[at]; });
    if (is_changed && old.opcode == now.opcode && old.called.size() == now.called.size()) {
      for (std::size_t k = 0; k < now.called.size(); ++k) {
        if (old.called[k]->identity == now.called[k]->identity) continue;
        compare(*old.called[k], *now.called[k], locate, found);
      }
    }
    if (is_changed && found.of == Of::kNothing) found = describe(old, now);
    if (differs[i] && !found.location) found.location = locate(now);
  }
}

}  // namespace

Variation variation_in(const rehearsal::Series& series, const Evidence& evidence) {
  std::vector<const device::Program*> programs;
  programs.reserve(series.programs.size());
  for (const auto* cost : series.programs) programs.push_back(cost->estimate.program.get());
  // The first step differs from the rest in ways of its own.
  if (programs.size() > 2) programs.erase(programs.begin());
  const auto has_lines = [](auto* program) { return !program->module().frames.empty(); };
  const auto recorded = std::find_if(programs.begin(), programs.end(), has_lines);
  const device::Program* after = recorded == programs.end() ? programs.front() : *recorded;
  const auto other =
      std::find_if(programs.begin(), programs.end(), [&](auto* it) { return it != after; });
  if (other == programs.end()) return {Of::kNothing, "each is the same program as the last", {}};

  const hlo::Module& module = after->module();
  const auto locate = [&](const Instruction& it) { return users_line(module, it.frame, evidence); };
  Variation found;
  compare(*(*other)->module().entry, *module.entry, locate, found);
  const auto &old = (*other)->arguments(), &now = after->arguments();
  const auto is_same = [](const hlo::ShapePtr& a, const hlo::ShapePtr& b) { return *a == *b; };
  const auto [first, second] =
      std::mismatch(old.begin(), old.end(), now.begin(), now.end(), is_same);
  if (first != old.end() && second != now.end() && (*first)->rank() == (*second)->rank() &&
      (*first)->type == (*second)->type) {
    return {Of::kInput, "an input changes shape: " + describe_change(**first, **second),
            found.location};
  }
  if (found.of == Of::kNothing) found = {Of::kLength, "the number of ops changes", {}};
  return found;
}

}  // namespace tpuready::rules
