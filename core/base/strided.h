#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace tpuready {

using Dims = std::vector<std::int64_t>;

// Where the elements of an n-dimensional box lie in a flat array, in bytes.
struct Placement {
  std::int64_t offset = 0;
  Dims strides;
};

Placement row_major(const Dims& dims, std::int64_t element_size);

// The one loop behind broadcast, transpose, slice, pad and host transfers. The caller vouches
// that the box lies inside both arrays.
void copy_box(const Dims& box, std::int64_t element_size, const std::byte* source,
              const Placement& from, std::byte* target, const Placement& to);

// Steps `index` through `dims` in row-major order; false once it wraps around.
inline bool next_index(std::span<std::int64_t> index, std::span<const std::int64_t> dims) {
  for (std::size_t axis = index.size(); axis-- > 0;) {
    if (++index[axis] < dims[axis]) return true;
    index[axis] = 0;
  }
  return false;
}

}  // namespace tpuready
