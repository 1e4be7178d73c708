// Gather and scatter walk the same map from a windowed array to the operand.
#include <numeric>

#include "device/lanes.h"
#include "device/ops/table.h"

namespace tpuready::device {
namespace {

using hlo::Instruction;

enum class Outside : bool { kClamp, kSkip };

constexpr std::int64_t kSkipped = -1;

// For each element of `windowed`, its position in `operand`.
Dims positions_in(const Array& operand, const Array& indices, const hlo::Shape& windowed,
                  const hlo::IndexingDims& numbers, Outside outside) {
  Dims positions(windowed.count, kSkipped);
  if (windowed.count == 0 || operand.count() == 0) return positions;
  const Dims operand_strides = row_major(operand.dims(), 1).strides;
  const Dims windowed_strides = row_major(windowed.dims, 1).strides;
  const Dims index_strides = row_major(indices.dims(), 1).strides;
  const Dims batch_axes = other_axes(windowed.rank(), numbers.window);
  const Dims index_axes = other_axes(indices.shape->rank(), {numbers.index_vector});
  const Dims window_axes =
      other_axes(operand.shape->rank(), numbers.collapsed, numbers.operand_batch);
  require(batch_axes.size() == index_axes.size() && window_axes.size() == numbers.window.size(),
          "gather or scatter has the wrong rank");

  Dims window(operand.dims().size(), 1), window_box, batch_box;
  for (std::size_t i = 0; i < window_axes.size(); ++i) {
    window_box.push_back(window[window_axes[i]] = windowed.dims.at(numbers.window[i]));
    require(window_box[i] <= operand.dims()[window_axes[i]], "a window is larger than its operand");
  }
  for (std::size_t i = 0; i < batch_axes.size(); ++i) {
    batch_box.push_back(windowed.dims[batch_axes[i]]);
    require(batch_box[i] == indices.dims()[index_axes[i]], "indices have the wrong shape");
  }

  std::vector<std::pair<std::int64_t, std::int64_t>> offsets;  // In `windowed` and `operand`.
  Dims at(window_box.size());
  do {
    auto& [here, there] = offsets.emplace_back();
    for (std::size_t i = 0; i < at.size(); ++i) {
      here += at[i] * windowed_strides[numbers.window[i]];
      there += at[i] * operand_strides[window_axes[i]];
    }
  } while (next_index(at, window_box));

  const std::vector<Real> starts = load_all<Real>(indices);
  const std::int64_t vector_stride =
      index_axes.size() < index_strides.size() ? index_strides[numbers.index_vector] : 0;
  Dims batch(batch_box.size()), index(indices.dims().size());
  do {
    std::int64_t here = 0, first = 0, there = 0;
    for (std::size_t i = 0; i < batch.size(); ++i) {
      here += batch[i] * windowed_strides[batch_axes[i]];
      first += (index[index_axes[i]] = batch[i]) * index_strides[index_axes[i]];
    }
    for (std::size_t i = 0; i < numbers.operand_batch.size(); ++i) {
      there += index.at(numbers.indices_batch.at(i)) * operand_strides.at(numbers.operand_batch[i]);
    }
    bool inside = true;
    for (std::size_t i = 0; i < numbers.index_map.size(); ++i) {
      const std::int64_t axis = numbers.index_map[i];
      const Real start = starts.at(first + i * vector_stride);
      const Real clamped =
          std::min<Real>(std::max(0.0, start), operand.dims().at(axis) - window[axis]);
      inside &= clamped == start;
      there += static_cast<Signed>(clamped) * operand_strides[axis];
    }
    if (!inside && outside == Outside::kSkip) continue;
    for (const auto& offset : offsets) positions.at(here + offset.first) = there + offset.second;
  } while (next_index(batch, batch_box));
  return positions;
}

Arrays gather(const Instruction& instruction, Inputs inputs) {
  const Dims positions = positions_in(inputs[0], inputs[1], *instruction.shape,
                                      instruction.attributes->indexing, Outside::kClamp);
  return {reshaped(take(inputs[0], positions), instruction.shape->dims)};
}

Arrays scatter(const Instruction& instruction, Inputs inputs) {
  const std::size_t count = inputs.size() / 2;
  const Inputs updates = inputs.last(count);
  const Dims positions = positions_in(inputs[0], inputs[count], *updates[0].shape,
                                      instruction.attributes->indexing, Outside::kSkip);
  // Round n applies the nth update of every element at once.
  struct Round {
    Dims targets, sources;
  };
  std::vector<Round> rounds;
  std::vector<std::uint32_t> hits(inputs[0].count());
  for (std::int64_t source = 0; source < std::ssize(positions); ++source) {
    if (positions[source] == kSkipped) continue;
    const std::uint32_t round = hits.at(positions[source])++;
    if (round == rounds.size()) rounds.emplace_back();
    rounds[round].targets.push_back(positions[source]);
    rounds[round].sources.push_back(source);
  }
  Arrays results;
  for (const Array& input : inputs.first(count)) {
    results.push_back(Array::copy_of(input.shape, input.bytes()));
  }
  for (const Round& round : rounds) {
    Arrays arguments;
    for (const Array& result : results) arguments.push_back(take(result, round.targets));
    for (const Array& update : updates) arguments.push_back(take(update, round.sources));
    const Arrays combined = apply_elementwise(*instruction.called.at(0), arguments);
    for (std::size_t i = 0; i < count; ++i) put(results[i], round.targets, combined.at(i));
  }
  return results;
}

}  // namespace

std::vector<Op> indexing_ops() {
  return {
      {"gather", Role::kMovement, gather, kAnyFamily, 2},
      {"scatter", Role::kReduction, scatter, kAnyFamily, 3},
  };
}

}  // namespace tpuready::device
