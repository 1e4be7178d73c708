#include "hlo/shape.h"

#include <algorithm>
#include <array>

#include "base/error.h"

namespace tpuready::hlo {
namespace {

using enum Type;
using enum Family;

constexpr auto kTypes = std::to_array<TypeInfo>({
    {kPred, "pred", kUnsigned, 1, 1},
    {kS2, "s2", kSigned, 1, 2},
    {kS4, "s4", kSigned, 1, 4},
    {kS8, "s8", kSigned, 1, 8},
    {kS16, "s16", kSigned, 2, 16},
    {kS32, "s32", kSigned, 4, 32},
    {kS64, "s64", kSigned, 8, 64},
    {kU2, "u2", kUnsigned, 1, 2},
    {kU4, "u4", kUnsigned, 1, 4},
    {kU8, "u8", kUnsigned, 1, 8},
    {kU16, "u16", kUnsigned, 2, 16},
    {kU32, "u32", kUnsigned, 4, 32},
    {kU64, "u64", kUnsigned, 8, 64},
    {kF8E5M2, "f8e5m2", kFloat, 1, 8, 5},
    {kF8E4M3, "f8e4m3", kFloat, 1, 8, 4},
    {kF8E4M3FN, "f8e4m3fn", kFloat, 1, 8, 4},
    {kF8E3M4, "f8e3m4", kFloat, 1, 8, 3},
    {kF16, "f16", kFloat, 2, 16, 5},
    {kBF16, "bf16", kFloat, 2, 16, 8},
    {kF32, "f32", kFloat, 4, 32, 8},
    {kF64, "f64", kFloat, 8, 64, 11},
    {kC64, "c64", kComplex, 8, 64},
    {kC128, "c128", kComplex, 16, 128},
    {kF8E4M3B11FNUZ, "f8e4m3b11fnuz", kStored, 1, 8},
    {kF8E5M2FNUZ, "f8e5m2fnuz", kStored, 1, 8},
    {kF8E4M3FNUZ, "f8e4m3fnuz", kStored, 1, 8},
    {kF8E8M0FNU, "f8e8m0fnu", kStored, 1, 8},
    {kF4E2M1FN, "f4e2m1fn", kStored, 1, 4},
    {kTuple, "tuple", kNone, 0, 0},
    {kOpaque, "opaque", kNone, 0, 0},
    {kToken, "token", kNone, 0, 0},
});

constexpr auto kByNumber = [] {
  std::array<const TypeInfo*, 34> table{};
  for (const TypeInfo& entry : kTypes) table[static_cast<std::size_t>(entry.type)] = &entry;
  return table;
}();

void collect_leaves(const ShapePtr& shape, std::vector<ShapePtr>& found) {
  if (!shape->is_tuple()) found.push_back(shape);
  for (const ShapePtr& part : shape->parts) collect_leaves(part, found);
}

}  // namespace

const TypeInfo& info(Type type) { return *kByNumber[static_cast<std::size_t>(type)]; }

Type type_numbered(std::int64_t number) {
  if (number < 0 || number >= std::ssize(kByNumber) || kByNumber[number] == nullptr) {
    fail(Fault::kUnreadableProgram, "unknown element type {}", number);
  }
  return kByNumber[number]->type;
}

ShapePtr array_shape(Type type, Dims dims) {
  require(type != kTuple, "a tuple has no dimensions");
  require(dims.size() <= kMaxRank, "an array has more than 64 dimensions");
  Hash hash = mix(0, static_cast<Hash>(type));
  std::int64_t count = 1;
  // An empty array still has strides, so its other dimensions count towards the limit.
  std::int64_t extent = 1;
  for (const std::int64_t dim : dims) {
    require(dim >= 0, "a dimension is negative or unbounded");
    require(dim <= kMaxElements / extent, "an array has more than 2^56 elements");
    extent *= std::max<std::int64_t>(dim, 1);
    count *= dim;
    hash = mix(hash, dim);
  }
  return std::make_shared<Shape>(Shape{type, std::move(dims), {}, count, hash});
}

ShapePtr tuple_shape(std::vector<ShapePtr> parts) {
  Hash hash = mix(0, static_cast<Hash>(kTuple));
  for (const ShapePtr& part : parts) hash = mix(hash, part->hash);
  return std::make_shared<Shape>(Shape{kTuple, {}, std::move(parts), 0, hash});
}

std::vector<ShapePtr> leaves(const ShapePtr& shape) {
  std::vector<ShapePtr> found;
  collect_leaves(shape, found);
  return found;
}

std::string to_string(const Shape& shape) {
  if (!shape.is_tuple()) {
    return fmt::format("{}[{}]", info(shape.type).name, fmt::join(shape.dims, ","));
  }
  std::vector<std::string> parts;
  parts.reserve(shape.parts.size());
  for (const ShapePtr& part : shape.parts) parts.push_back(to_string(*part));
  return fmt::format("({})", fmt::join(parts, ", "));
}

}  // namespace tpuready::hlo
