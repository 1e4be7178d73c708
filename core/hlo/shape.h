#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/hash.h"
#include "base/strided.h"

namespace tpuready::hlo {

// Numbered as XLA's PrimitiveType.
enum class Type : std::uint8_t {
  kPred = 1,
  kS8 = 2,
  kS16 = 3,
  kS32 = 4,
  kS64 = 5,
  kU8 = 6,
  kU16 = 7,
  kU32 = 8,
  kU64 = 9,
  kF16 = 10,
  kF32 = 11,
  kF64 = 12,
  kTuple = 13,
  kOpaque = 14,
  kC64 = 15,
  kBF16 = 16,
  kToken = 17,
  kC128 = 18,
  kF8E5M2 = 19,
  kF8E4M3FN = 20,
  kS4 = 21,
  kU4 = 22,
  kF8E4M3B11FNUZ = 23,
  kF8E5M2FNUZ = 24,
  kF8E4M3FNUZ = 25,
  kS2 = 26,
  kU2 = 27,
  kF8E4M3 = 28,
  kF8E3M4 = 29,
  kF4E2M1FN = 32,
  kF8E8M0FNU = 33,
};

// kStored types can be moved but not calculated with. Pred counts as a 1-bit unsigned integer.
enum class Family : std::uint8_t { kSigned, kUnsigned, kFloat, kComplex, kStored, kNone };

struct TypeInfo {
  Type type;
  std::string_view name;
  Family family;
  int size;  // Bytes on the host, where types under 8 bits take a whole one.
  int bits;
  int exponent_bits = 0;
};

const TypeInfo& info(Type type);
Type type_numbered(std::int64_t number);

inline bool is_integral(Type type) {
  return info(type).family == Family::kSigned || info(type).family == Family::kUnsigned;
}

inline constexpr std::size_t kMaxRank = 64;
inline constexpr std::int64_t kMaxElements = std::int64_t{1} << 56;

struct Shape;
using ShapePtr = std::shared_ptr<const Shape>;

// The logical shape. Layouts are dropped: every array is held row-major.
struct Shape {
  Type type;
  Dims dims;
  std::vector<ShapePtr> parts;  // A tuple's elements.
  std::int64_t count;
  Hash hash;  // Equal shapes have equal hashes.

  bool is_tuple() const { return type == Type::kTuple; }
  std::int64_t rank() const { return static_cast<std::int64_t>(dims.size()); }
  std::int64_t element_size() const { return info(type).size; }
  std::int64_t bytes() const { return count * element_size(); }
  bool operator==(const Shape& other) const { return hash == other.hash; }
};

ShapePtr array_shape(Type type, Dims dims);
ShapePtr tuple_shape(std::vector<ShapePtr> parts);

// The arrays of a shape, depth first.
std::vector<ShapePtr> leaves(const ShapePtr& shape);

std::string to_string(const Shape& shape);

}  // namespace tpuready::hlo
