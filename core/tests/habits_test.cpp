#include "rehearsal/habits.h"

#include <gmock/gmock.h>

namespace tpuready::rehearsal {
namespace {

constexpr double kMiB = 1 << 20;

Growth sampled(const std::vector<double>& mebibytes) {
  Growth growth;
  for (const double amount : mebibytes) growth.sample(amount * kMiB);
  return growth;
}

TEST(Growth, TheOptimizersStateIsNoLeak) {
  EXPECT_EQ(sampled({100, 300, 300, 300, 300, 300, 300}).worst().rate(), 0);
  EXPECT_EQ(sampled({100, 300, 308, 300, 308, 300, 308, 300}).worst().rate(), 0);
}

TEST(Growth, TheRateLeavesOutTheFirstJump) {
  Growth growth = sampled({100, 300, 308, 316, 324});
  growth.skip(100);
  EXPECT_EQ(growth.worst().rate(), 8 * kMiB);
  EXPECT_EQ(growth.worst().steps, 104);
}

TEST(Growth, ABoundedStoreDoesNotGrowThroughSkippedSteps) {
  Growth growth = sampled({0, 8, 16, 24, 32, 40, 40});
  growth.skip(1000);
  EXPECT_EQ(growth.worst().steps, 5);
}

TEST(Growth, AStoreThatIsEmptiedStartsAgain) {
  const Growth growth = sampled({0, 8, 16, 24, 32, 40, 48, 0, 8, 16, 24, 32});
  EXPECT_EQ(growth.worst().steps, 6);
  EXPECT_EQ(growth.current().first_step, 8);
}

TEST(Growth, WhatACompileTakesIsNotCounted) {
  Growth growth;
  for (int step = 0; step < 20; ++step) {
    growth.disturb();
    growth.sample(step * 50 * kMiB);
  }
  EXPECT_EQ(growth.worst().rate(), 0);
}

TEST(Series, AFewBucketsAreNoStorm) {
  const auto is_storm = [](int compiles, int launches) {
    return Series{{}, compiles, launches}.is_storm();
  };
  EXPECT_FALSE(is_storm(3, 3));
  EXPECT_FALSE(is_storm(6, 12));
  EXPECT_FALSE(is_storm(10, 1000));
  EXPECT_TRUE(is_storm(5, 5));
  EXPECT_TRUE(is_storm(9, 13));
  EXPECT_TRUE(is_storm(60, 3000));
}

TEST(Streak, CountsEachMomentOnce) {
  Streak streak;
  for (const int moment : {0, 0, 10, 20, 21, 22, 22, 30}) streak.add(moment);
  EXPECT_EQ(streak.count, 6);
  EXPECT_EQ(streak.most_in_a_row, 3);
}

}  // namespace
}  // namespace tpuready::rehearsal
