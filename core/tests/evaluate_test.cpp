// What is computed, deferred or made up. The kernels' results are tested against XLA itself, in
// tests/evaluator.
#include <gmock/gmock.h>

#include <cmath>

#include "tests/builder.h"

namespace tpuready::testing {
namespace {

using ::testing::AllOf;
using ::testing::Each;
using ::testing::Ge;
using ::testing::Le;

const Dims kSquare = {300, 300};

std::int64_t add_square(Builder& builder, std::int64_t x) {
  return builder.add("dot", f32(kSquare), {x, x}, nested(30, integers(1, {1}) + integers(2, {0})));
}

device::ValuePtr squared(const device::ValuePtr& matrix) {
  Builder builder;
  add_square(builder, builder.parameter(f32(kSquare)));
  return run(builder.program(), {matrix});
}

device::ValuePtr apply(const std::string& opcode, const device::Values& operands) {
  Builder builder;
  Dims ids;
  for (const auto& operand : operands) ids.push_back(builder.parameter(f32(operand->shape->dims)));
  builder.add(opcode, f32(operands[0]->shape->dims), ids);
  return run(builder.program(), operands);
}

TEST(Evaluate, SmallWorkIsDoneAtOnceAndLargeWorkWhenRead) {
  EXPECT_TRUE(apply("negate", {floats({3}, 2)})->is_known());
  const auto large = apply("negate", {floats(kSquare, 2)});
  EXPECT_FALSE(large->is_known());
  EXPECT_FALSE(large->is_made_up());
  EXPECT_THAT(numbers(large), Each(-2));
}

TEST(Evaluate, HeavyWorkAndUnknownOpsGivePlaceholders) {
  EXPECT_TRUE(squared(floats(kSquare, 1))->is_made_up());
  Builder builder;
  builder.add("future-op", f32({2}), {builder.constant(1)});
  const auto program = builder.program();
  EXPECT_TRUE(run(program, {})->is_made_up());
  EXPECT_EQ(program->uncomputed().at("future-op"), 1);
}

TEST(Evaluate, ALiftedBudgetComputesHeavyWork) {
  device::Context context;
  context.budget.immediate_work = context.budget.heavy_work = 1 << 30;
  device::Machine machine(1, context);
  Builder builder;
  add_square(builder, builder.parameter(f32(kSquare)));
  EXPECT_THAT(numbers(launch(machine, {0}, 0, builder.program(), {floats(kSquare, 1)})->value),
              Each(300));
}

TEST(Evaluate, AHugePlaceholderTakesNoStorage) {
  Builder builder;
  builder.add("broadcast", f32({1 << 20, 1 << 20}), {builder.constant(1)});
  const auto value = run(builder.program(), {});
  EXPECT_EQ(value->bytes, nullptr);
  EXPECT_EQ(value->recipe, nullptr);
}

TEST(Evaluate, ChainsOfRecipesStayShort) {
  auto weights = floats(kSquare, 1);
  for (int step = 0; step < 50; ++step) weights = apply("subtract", {weights, squared(weights)});
  EXPECT_EQ(weights->lineage.depth, 1U);
  for (int step = 0; step < 300; ++step) weights = apply("negate", {weights});
  EXPECT_LE(weights->lineage.depth, device::Budget{}.deferred_depth);
}

TEST(Evaluate, ZeroTimesAMadeUpValueIsExact) {
  const auto product =
      apply("multiply", {squared(floats(kSquare, 1)),
                         apply("abs", {device::zeros(hlo::array_shape(Type::kF32, kSquare))})});
  EXPECT_FALSE(product->is_made_up());
  EXPECT_THAT(numbers(product), Each(0));
}

TEST(Evaluate, AttributesThatReachOutsideAreRefused) {
  Builder builder;
  const std::string range = nested(17, integers(1, {2}) + integers(2, {9}) + integers(3, {1}));
  builder.add("slice", f32({7}), {builder.parameter(f32({3}))}, range);
  EXPECT_THROW(run(builder.program(), {floats({3}, 1)}), Error);
}

TEST(Fingerprint, FollowsTheFlowOfDataAlone) {
  Builder whole(1000);
  const auto filled = whole.add("broadcast", f32(kSquare), {whole.constant(3)});
  whole.add("tanh", f32(kSquare), {add_square(whole, filled)});
  const Hash expected = run(whole.program(), {})->fingerprint;

  // Cut into three programs, with other ids, and with the constant as a parameter.
  const auto in_parts = [](double scalar) {
    Builder fill;
    fill.add("broadcast", f32(kSquare), {fill.parameter(f32())});
    return apply("tanh", {squared(run(fill.program(), {floats({}, scalar)}))})->fingerprint;
  };
  EXPECT_EQ(in_parts(3), expected);
  EXPECT_NE(in_parts(4), expected);
}

TEST(Draw, DependsOnFingerprintAndSeedAlone) {
  const auto drawn = [](double fill, Hash seed) {
    return numbers(squared(floats(kSquare, fill)), seed);
  };
  EXPECT_EQ(drawn(1, 0), drawn(1, 0));
  EXPECT_NE(drawn(1, 0), drawn(2, 0));
  EXPECT_NE(drawn(1, 0), drawn(1, 1));
}

TEST(Draw, ArithmeticOnDrawnNumbersStaysFinite) {
  const auto signed_draws = squared(apply("negate", {floats(kSquare, 1)}));
  EXPECT_THAT(numbers(apply("sqrt", {signed_draws})), Each(AllOf(Ge(0), Le(2))));
}

}  // namespace
}  // namespace tpuready::testing
