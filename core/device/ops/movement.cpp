#include <numeric>

#include "device/lanes.h"
#include "device/ops/table.h"

namespace tpuready::device {
namespace {

using hlo::Instruction;

bool within(std::int64_t value, std::int64_t lowest, std::int64_t highest) {
  return value >= lowest && value <= highest;
}

Arrays broadcast(const Instruction& instruction, Inputs inputs) {
  const Dims strides = inputs[0].placement().strides;
  Placement from{0, Dims(instruction.shape->rank())};
  for (std::size_t axis = 0; axis < strides.size(); ++axis) {
    if (inputs[0].dims()[axis] != 1)
      from.strides.at(instruction.dimensions.at(axis)) = strides[axis];
  }
  return {view_of(inputs[0], from, instruction.shape->dims)};
}

Arrays iota(const Instruction& instruction, Inputs /*none*/) {
  const hlo::Shape& shape = *instruction.shape;
  if (shape.count == 0) return {Array::zeros(instruction.shape)};
  std::vector<Signed> counts(shape.dims.at(instruction.dimensions.at(0)));
  std::iota(counts.begin(), counts.end(), 0);
  const Array line = array_of(hlo::array_shape(shape.type, {std::ssize(counts)}), counts);
  return broadcast(instruction, {&line, 1});
}

Arrays reshape(const Instruction& instruction, Inputs inputs) {
  return {reshaped(inputs[0], instruction.shape->dims)};
}

Arrays transpose(const Instruction& instruction, Inputs inputs) {
  return {transposed(inputs[0], instruction.dimensions)};
}

Arrays reverse(const Instruction& instruction, Inputs inputs) {
  Placement from = inputs[0].placement();
  for (const std::int64_t axis : instruction.dimensions) {
    from.offset += (inputs[0].dims().at(axis) - 1) * from.strides[axis];
    from.strides[axis] = -from.strides[axis];
  }
  return {view_of(inputs[0], from, inputs[0].dims())};
}

Arrays slice(const Instruction& instruction, Inputs inputs) {
  Placement from = inputs[0].placement();
  for (std::size_t axis = 0; axis < from.strides.size(); ++axis) {
    const hlo::SliceDim& dim = instruction.attributes->slice.at(axis);
    const std::int64_t size = inputs[0].dims()[axis];
    require(within(dim.start, 0, size) && dim.stride > 0, "a slice starts outside its operand");
    from.offset += dim.start * from.strides[axis];
    from.strides[axis] *= std::min(dim.stride, size);
  }
  return {view_of(inputs[0], from, instruction.shape->dims)};
}

// XLA moves a window that would stick out back inside.
Placement window_at(const Array& array, const Dims& window, Inputs starts) {
  require(starts.size() == array.dims().size() && window.size() == starts.size(),
          "a dynamic slice has the wrong rank");
  Placement placement = array.placement();
  for (std::size_t axis = 0; axis < window.size(); ++axis) {
    const std::int64_t room = array.dims()[axis] - window[axis];
    require(room >= 0, "a dynamic slice is larger than its operand");
    const Real start = std::max(0.0, load_all<Real>(starts[axis]).at(0));
    placement.offset +=
        (start < room ? static_cast<Signed>(start) : room) * placement.strides[axis];
  }
  return placement;
}

Arrays dynamic_slice(const Instruction& instruction, Inputs inputs) {
  const Dims& window = instruction.shape->dims;
  return {view_of(inputs[0], window_at(inputs[0], window, inputs.subspan(1)), window)};
}

Arrays dynamic_update_slice(const Instruction& /*instruction*/, Inputs inputs) {
  Array result = Array::copy_of(inputs[0].shape, inputs[0].bytes());
  const Array& update = inputs[1];
  copy_box(update.dims(), update, update.placement(), result,
           window_at(result, update.dims(), inputs.subspan(2)));
  return {result};
}

Arrays concatenate(const Instruction& instruction, Inputs inputs) {
  Array result = Array::zeros(instruction.shape);
  const std::int64_t axis = instruction.dimensions.at(0);
  Placement to = result.placement();
  for (const Array& input : inputs) {
    require(input.dims().at(axis) <= result.dims().at(axis), "a part is larger than the whole");
    copy_box(input.dims(), input, input.placement(), result, to);
    to.offset += input.dims()[axis] * to.strides[axis];
  }
  return {result};
}

Arrays pad(const Instruction& instruction, Inputs inputs) {
  return {padded(inputs[0], inputs[1], instruction.attributes->padding)};
}

}  // namespace

Array padded(const Array& array, const Array& filler, std::span<const hlo::PadDim> padding) {
  require(padding.size() == array.dims().size(), "padding has the wrong rank");
  constexpr std::int64_t kMost = std::numeric_limits<std::int32_t>::max();
  Dims dims;
  for (std::size_t axis = 0; axis < padding.size(); ++axis) {
    const auto [low, high, interior] = padding[axis];
    const std::int64_t size = array.dims()[axis];
    require(within(low, -kMost, kMost) && within(high, -kMost, kMost) &&
                within(interior, 0, kMost) && size <= kMost,
            "padding is out of range");
    dims.push_back(low + high + size + std::max<Signed>(size - 1, 0) * interior);
  }
  Array result = filled(filler, dims);
  Placement from = array.placement(), to = result.placement();
  Dims box;
  for (std::size_t axis = 0; axis < padding.size(); ++axis) {
    const auto [low, high, interior] = padding[axis];
    const std::int64_t step = interior + 1;
    // Negative padding cuts elements off.
    const auto cut = [&](std::int64_t edge) { return edge < 0 ? (step - 1 - edge) / step : 0; };
    box.push_back(array.dims()[axis] - cut(low) - cut(high));
    if (box.back() <= 0) return result;
    from.offset += cut(low) * from.strides[axis];
    to.offset += (low + cut(low) * step) * to.strides[axis];
    if (box.back() > 1) to.strides[axis] *= step;
  }
  copy_box(box, array, from, result, to);
  return result;
}

std::vector<Op> movement_ops() {
  constexpr Role kRole = Role::kMovement;
  return {
      {"broadcast", kRole, broadcast},
      {"concatenate", kRole, concatenate},
      {"dynamic-slice", kRole, dynamic_slice},
      {"dynamic-update-slice", kRole, dynamic_update_slice, kAnyFamily, 2},
      {"iota", kRole, iota, kAnyFamily, 0},
      {"pad", kRole, pad, kAnyFamily, 2},
      {"reshape", kRole, reshape},
      {"reverse", kRole, reverse},
      {"slice", kRole, slice},
      {"transpose", kRole, transpose},
  };
}

}  // namespace tpuready::device
