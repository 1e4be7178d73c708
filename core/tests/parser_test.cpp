#include "hlo/parser.h"

#include <gmock/gmock.h>

#include "hlo/groups.h"
#include "tests/builder.h"

namespace tpuready::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

std::string refusal(const std::string& bytes) {
  try {
    const device::Program program(bytes);
    return "";
  } catch (const Error& error) {
    return error.fault() == Fault::kUnreadableProgram ? error.what() : "another fault";
  }
}

std::string with_parameter(const std::string& shape) {
  Builder builder;
  builder.parameter(shape);
  return builder.module();
}

std::string nested_calls(int depth) {
  Builder builder;
  builder.constant(1);
  for (int level = 1; level < depth; ++level)
    builder.add("call", f32(), {}, calling(builder.close()));
  return builder.module();
}

std::string nested_tuples(int depth) {
  std::string inner = f32();
  for (int level = 0; level < depth; ++level) inner = shape(Type::kTuple) + nested(4, inner);
  return with_parameter(inner);
}

TEST(Parser, RefusesAProgramCutShortAtAnyByte) {
  Builder builder;
  const auto sum = calling(builder.reducer("add"));
  builder.add("reduce", f32(), {builder.parameter(f32({3})), builder.constant(0)},
              along({0}) + sum);
  const std::string bytes = builder.module();
  EXPECT_EQ(refusal(bytes), "");
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    EXPECT_NE(refusal(bytes.substr(0, size)), "") << size;
  }
}

TEST(Parser, TakesNestingUpToItsLimits) {
  EXPECT_EQ(refusal(nested_calls(256)), "");
  EXPECT_THAT(refusal(nested_calls(257)), HasSubstr("256 deep"));
  EXPECT_EQ(refusal(nested_tuples(32)), "");
  EXPECT_THAT(refusal(nested_tuples(33)), HasSubstr("32 deep"));
}

TEST(Parser, RefusesImpossibleShapes) {
  EXPECT_EQ(refusal(with_parameter(f32({1LL << 28, 1LL << 28}))), "");
  EXPECT_THAT(refusal(with_parameter(f32({0, 1LL << 40, 1LL << 40}))), HasSubstr("2^56"));
  EXPECT_THAT(refusal(with_parameter(f32({-1}))), HasSubstr("negative"));
  EXPECT_THAT(refusal(with_parameter(f32(Dims(65, 1)))), HasSubstr("64 dimensions"));
  EXPECT_THAT(refusal(with_parameter(integers(2, {99}))), HasSubstr("element type 99"));
}

TEST(Parser, RefusesBrokenLinks) {
  Builder cycle;
  cycle.add("negate", f32(), {1});
  EXPECT_THAT(refusal(cycle.module()), HasSubstr("before it is defined"));

  Builder short_constant;
  short_constant.add("constant", f32({2}), {}, nested(8, nested(8, "1234")));
  EXPECT_THAT(refusal(short_constant.module()), HasSubstr("size"));
}

TEST(Groups, IotaFormIsWrittenOut) {
  const std::string proto =
      integers(1, {4}) + integers(2, {2}) + integers(3, {2, 4}) + integers(4, {1, 0});
  EXPECT_THAT(read_iota_groups(hlo::Proto(proto)),
              ElementsAre(Dims{0, 4}, Dims{1, 5}, Dims{2, 6}, Dims{3, 7}));
}

TEST(Groups, MeshFormIsWrittenOut) {
  const std::string mesh = nested(1, nested(1, integers(2, {4})) + nested(1, integers(2, {2})));
  const auto groups = [&](const std::string& axis) {
    const std::string proto = mesh + nested(2, axis);
    return read_mesh_groups(hlo::Proto(proto));
  };
  EXPECT_THAT(groups(""), ElementsAre(Dims{0, 2, 4, 6}, Dims{1, 3, 5, 7}));
  const std::string minor_half = nested(2, integers(1, {2}) + integers(2, {2}));
  EXPECT_THAT(groups(minor_half), ElementsAre(Dims{0, 2}, Dims{1, 3}, Dims{4, 6}, Dims{5, 7}));
}

}  // namespace
}  // namespace tpuready::testing
