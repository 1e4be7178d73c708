#include <bit>
#include <numeric>

#include "device/lanes.h"
#include "device/ops/table.h"

namespace tpuready::device {
namespace {

using hlo::Instruction;

// Whether the comparator puts each element at `first` before the one at `second`.
std::vector<Unsigned> precedes(const Instruction& instruction, Inputs inputs, const Dims& first,
                               const Dims& second) {
  Arrays arguments;
  for (const Array& input : inputs) {
    arguments.push_back(take(input, first));
    arguments.push_back(take(input, second));
  }
  return load_all<Unsigned>(apply_elementwise(*instruction.called.at(0), arguments)[0]);
}

// Batcher's merge exchange (Knuth, algorithm 5.2.2M): each stage's comparisons are independent,
// so the comparator runs on all of them at once. Ties keep their order.
Arrays sort(const Instruction& instruction, Inputs inputs) {
  const std::int64_t axis = instruction.dimensions.at(0);
  const std::int64_t length = inputs[0].dims().at(axis);
  const std::int64_t stride = row_major(inputs[0].dims(), 1).strides[axis];
  Dims order(inputs[0].count());
  std::iota(order.begin(), order.end(), 0);

  const auto exchange = [&](std::int64_t bit, std::int64_t wanted, std::int64_t distance) {
    Dims places, low, high;
    for (std::int64_t place = 0; place < std::ssize(order); ++place) {
      const std::int64_t i = place / stride % length;
      if (i + distance >= length || (i & bit) != wanted) continue;
      places.push_back(place);
      low.push_back(order[place]);
      high.push_back(order[place + distance * stride]);
    }
    const auto ordered = precedes(instruction, inputs, low, high);
    const auto reversed = precedes(instruction, inputs, high, low);
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (ordered[i] == reversed[i] ? high[i] < low[i] : reversed[i] != 0) {
        std::swap(order[places[i]], order[places[i] + distance * stride]);
      }
    }
  };
  const auto top = static_cast<Signed>(std::bit_ceil(static_cast<Unsigned>(length)) / 2);
  for (std::int64_t bit = top; bit > 0; bit /= 2) {
    exchange(bit, 0, bit);
    for (std::int64_t span = top; span > bit; span /= 2) exchange(bit, bit, span - bit);
  }
  Arrays results;
  for (const Array& input : inputs) results.push_back(reshaped(take(input, order), input.dims()));
  return results;
}

Arrays top_k(const Instruction& instruction, Inputs inputs) {
  const Array& input = inputs[0];
  const hlo::ShapePtr& index_shape = instruction.shape->parts.at(1);
  require(!input.dims().empty() && !index_shape->dims.empty(), "top-k of a scalar");
  const std::int64_t length = input.dims().back(), k = index_shape->dims.back();
  require(k <= length, "top-k asks for more than there is");
  Dims indices, positions;
  with_lane(input.type(), [&]<typename Lane>(Lane) {
    if constexpr (std::is_arithmetic_v<Lane>) {
      const std::vector<Lane> values = load_all<Lane>(input);
      for (std::int64_t row = 0; row < input.count(); row += length) {
        Dims order(length);
        std::iota(order.begin(), order.end(), row);
        std::stable_sort(order.begin(), order.end(), [&](auto a, auto b) {
          if (instruction.attributes->largest) std::swap(a, b);
          return total_order_key(values[a]) < total_order_key(values[b]);
        });
        for (std::int64_t i = 0; i < k; ++i) {
          positions.push_back(order[i]);
          indices.push_back(order[i] - row);
        }
      }
    }
  });
  return {reshaped(take(input, positions), index_shape->dims), array_of(index_shape, indices)};
}

}  // namespace

std::vector<Op> sorting_ops() {
  return {
      {"sort", Role::kReduction, sort},
      {"topk", Role::kReduction, top_k, kNumbers & ~only(hlo::Family::kComplex)},
  };
}

}  // namespace tpuready::device
