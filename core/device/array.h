#pragma once

#include <memory>
#include <span>
#include <vector>

#include "hlo/shape.h"

namespace tpuready::device {

// Row-major elements. Copies share them, and only their maker writes to them.
struct Array {
  hlo::ShapePtr shape;
  std::shared_ptr<std::byte> storage;

  static Array zeros(hlo::ShapePtr shape);
  static Array copy_of(hlo::ShapePtr shape, std::span<const std::byte> bytes);

  hlo::Type type() const { return shape->type; }
  const Dims& dims() const { return shape->dims; }
  std::int64_t count() const { return shape->count; }
  std::byte* data() const { return storage.get(); }
  std::span<const std::byte> bytes() const {
    return {data(), static_cast<std::size_t>(shape->bytes())};
  }
  Placement placement() const { return row_major(dims(), shape->element_size()); }
};

using Arrays = std::vector<Array>;

// These check their arguments, so a malformed program cannot make them leave an array.
void copy_box(const Dims& box, const Array& source, const Placement& from, Array& target,
              const Placement& to);
Array view_of(const Array& source, const Placement& from, const Dims& dims);
Array reshaped(const Array& array, Dims dims);
Array transposed(const Array& array, const Dims& order);
Array filled(const Array& scalar, const Dims& dims);
Array take(const Array& source, std::span<const std::int64_t> positions);
void put(Array& target, std::span<const std::int64_t> positions, const Array& values);

// The axes below `rank` that are in neither list, in order.
Dims other_axes(std::int64_t rank, const Dims& first, const Dims& second = {});
Dims joined(Dims first, const Dims& second);
std::int64_t extent(const Array& array, const Dims& axes);

}  // namespace tpuready::device
