#include "base/strided.h"

#include <algorithm>
#include <cstring>

namespace tpuready {
namespace {

struct Axis {
  std::int64_t size, from, to;
};

template <std::size_t kSize>
void copy_elements(Axis axis, const std::byte* source, std::byte* target) {
  for (std::int64_t i = 0; i < axis.size; ++i) {
    std::memcpy(target + i * axis.to, source + i * axis.from, kSize);
  }
}

void copy_axes(std::span<const Axis> axes, std::int64_t size, const std::byte* source,
               std::byte* target) {
  const Axis& axis = axes.front();
  if (axes.size() > 1) {
    for (std::int64_t i = 0; i < axis.size; ++i) {
      copy_axes(axes.subspan(1), size, source + i * axis.from, target + i * axis.to);
    }
    return;
  }
  if (axis.from == size && axis.to == size) {
    std::memcpy(target, source, axis.size * size);
    return;
  }
  if (axis.from == 0 && axis.to == size) {
    // A broadcast: each copy doubles what is filled.
    std::memcpy(target, source, size);
    for (std::int64_t done = size, all = axis.size * size; done < all; done *= 2) {
      std::memcpy(target + done, target, std::min(done, all - done));
    }
    return;
  }
  switch (size) {
    case 1: return copy_elements<1>(axis, source, target);
    case 2: return copy_elements<2>(axis, source, target);
    case 4: return copy_elements<4>(axis, source, target);
    case 8: return copy_elements<8>(axis, source, target);
    default: return copy_elements<16>(axis, source, target);
  }
}

}  // namespace

Placement row_major(const Dims& dims, std::int64_t element_size) {
  Placement placement{0, Dims(dims.size())};
  for (std::size_t axis = dims.size(); axis-- > 0;) {
    placement.strides[axis] = element_size;
    element_size *= dims[axis];
  }
  return placement;
}

void copy_box(const Dims& box, std::int64_t element_size, const std::byte* source,
              const Placement& from, std::byte* target, const Placement& to) {
  if (element_size == 0) return;
  std::vector<Axis> axes;
  for (std::size_t i = 0; i < box.size(); ++i) {
    if (box[i] == 0) return;
    if (box[i] == 1) continue;
    const Axis axis{box[i], from.strides[i], to.strides[i]};
    // Axes that are contiguous on both sides become one longer run.
    if (!axes.empty() && axes.back().from == axis.from * axis.size &&
        axes.back().to == axis.to * axis.size) {
      axes.back() = {axes.back().size * axis.size, axis.from, axis.to};
    } else {
      axes.push_back(axis);
    }
  }
  if (axes.empty()) axes.push_back({1, element_size, element_size});
  copy_axes(axes, element_size, source + from.offset, target + to.offset);
}

}  // namespace tpuready
