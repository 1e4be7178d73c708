#include "device/lanes.h"
#include "device/ops/table.h"

namespace tpuready::device {
namespace {

using hlo::Instruction;

Arrays combine(const Instruction& instruction, Arrays left, const Arrays& right) {
  left.insert(left.end(), right.begin(), right.end());
  Arrays results = apply_elementwise(*instruction.called.at(0), left);
  require(results.size() == right.size(), "a reducer gives the wrong number of results");
  return results;
}

// Rows [first, first + count) of each [rows, width] table.
Arrays rows_of(const Arrays& tables, std::int64_t first, std::int64_t count) {
  Arrays parts;
  for (const Array& table : tables) {
    const std::int64_t width = table.dims()[1];
    std::byte* start = table.data() + first * width * table.shape->element_size();
    parts.push_back({hlo::array_shape(table.type(), {count, width}), {table.storage, start}});
  }
  return parts;
}

Arrays filled_like(Inputs scalars, const Dims& dims) {
  Arrays arrays;
  for (const Array& scalar : scalars) arrays.push_back(filled(scalar, dims));
  return arrays;
}

// Folds the table in halves, so the reducer runs log(n) times on long arrays.
Arrays reduce(const Instruction& instruction, Inputs inputs) {
  const std::size_t count = inputs.size() / 2;
  const Dims kept = other_axes(inputs[0].shape->rank(), instruction.dimensions);
  const std::int64_t width = extent(inputs[0], kept);
  std::int64_t rows = extent(inputs[0], instruction.dimensions);
  Arrays tables;
  for (const Array& input : inputs.first(count)) {
    tables.push_back(
        reshaped(transposed(input, joined(instruction.dimensions, kept)), {rows, width}));
  }
  Arrays totals = filled_like(inputs.last(count), {1, width});
  for (; rows > 0; rows /= 2) {
    if (rows % 2 == 1) totals = combine(instruction, totals, rows_of(tables, rows - 1, 1));
    if (rows > 1) {
      tables =
          combine(instruction, rows_of(tables, 0, rows / 2), rows_of(tables, rows / 2, rows / 2));
    }
  }
  for (Array& total : totals) total = reshaped(total, leaves(instruction.shape).at(0)->dims);
  return totals;
}

Arrays reduce_window(const Instruction& instruction, Inputs inputs) {
  const std::size_t count = inputs.size() / 2;
  const std::vector<hlo::WindowDim>& window = instruction.attributes->window;
  const Dims dims = leaves(instruction.shape).at(0)->dims;
  Arrays totals = filled_like(inputs.last(count), dims);
  if (totals[0].count() == 0) return totals;

  std::vector<hlo::PadDim> padding;
  Dims sizes;
  for (const hlo::WindowDim& dim : window) {
    require(dim.size > 0 && dim.stride > 0 && dim.window_dilation > 0 && dim.base_dilation > 0,
            "a window has a size or step below 1");
    padding.push_back({dim.low, dim.high, dim.base_dilation - 1});
    sizes.push_back(dim.size);
  }
  Arrays bases;
  for (std::size_t i = 0; i < count; ++i) {
    bases.push_back(padded(inputs[i], inputs[count + i], padding));
  }
  Dims at(sizes.size());
  do {
    Arrays shifted;
    for (const Array& base : bases) {
      Placement from = base.placement();
      for (std::size_t axis = 0; axis < at.size(); ++axis) {
        const std::int64_t size = base.dims()[axis];
        from.offset += at[axis] * std::min(window[axis].window_dilation, size) * from.strides[axis];
        from.strides[axis] *= std::min(window[axis].stride, size);
      }
      shifted.push_back(view_of(base, from, dims));
    }
    totals = combine(instruction, totals, shifted);
  } while (next_index(at, sizes));
  return totals;
}

Arrays dot(const Instruction& instruction, Inputs inputs) {
  const auto& [lhs_sum, rhs_sum, lhs_batch, rhs_batch] = instruction.attributes->dot;
  const Array &lhs = inputs[0], &rhs = inputs[1];
  const Dims lhs_free = other_axes(lhs.shape->rank(), lhs_batch, lhs_sum);
  const Dims rhs_free = other_axes(rhs.shape->rank(), rhs_batch, rhs_sum);
  const Array left = transposed(lhs, joined(joined(lhs_batch, lhs_free), lhs_sum));
  const Array right = transposed(rhs, joined(joined(rhs_batch, rhs_free), rhs_sum));
  const std::int64_t rows = extent(lhs, lhs_free), columns = extent(rhs, rhs_free);
  const std::int64_t depth = extent(lhs, lhs_sum);
  return with_lane(instruction.shape->type, [&]<typename Lane>(Lane) -> Arrays {
    using Sum = std::conditional_t<std::is_integral_v<Lane>, Unsigned, Lane>;
    const std::vector<Sum> a = load_all<Sum>(left), b = load_all<Sum>(right);
    std::vector<Sum> sums(instruction.shape->count);
    require(sums.empty() || (rows > 0 && columns > 0), "a dot has the wrong shape");
    for (std::int64_t i = 0; i < std::ssize(sums); ++i) {
      const std::int64_t row = i / columns, column = row / rows * columns + i % columns;
      for (std::int64_t k = 0; k < depth; ++k) {
        sums[i] += a.at(row * depth + k) * b.at(column * depth + k);
      }
    }
    return {array_of(instruction.shape, sums)};
  });
}

}  // namespace

std::vector<Op> reduction_ops() {
  return {
      {"reduce", Role::kReduction, reduce, kAnyFamily, 2},
      {"reduce-window", Role::kReduction, reduce_window, kAnyFamily, 2},
      {"dot", Role::kHeavy, dot, kNumbers, 2},
  };
}

}  // namespace tpuready::device
