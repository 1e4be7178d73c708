#include "rules/rules.h"

#include <gmock/gmock.h>

#include "tests/builder.h"

namespace tpuready::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

class FourCores : public ::testing::Test {
 public:
  FourCores() {
    trace.cores.resize(4);
    for (rehearsal::CoreTrace& core : trace.cores) {
      core.life = rehearsal::Life::kRunning;
      core.pid = 1;
    }
  }

  device::SlotPtr reduce(std::int64_t core, const std::vector<Dims>& groups = {}, int size = 2) {
    trace.used_cores.insert(core);
    return launch(machine, {0, 1, 2, 3}, core, all_reduce(size, groups), {floats({size}, core)});
  }

  Dims stuck() const { return rules::stuck_cores({trace, machine}); }

  device::Machine machine{4, {}};
  rehearsal::Trace trace;
};

TEST_F(FourCores, ACollectiveCompletesWhenItsLastMemberComes) {
  const auto first = reduce(0);
  reduce(2);
  reduce(3);
  EXPECT_EQ(first->value, nullptr);
  EXPECT_THAT(stuck(), IsEmpty());
  const auto last = reduce(1);
  EXPECT_THAT(numbers(first->value), Each(6));
  EXPECT_EQ(first->value->fingerprint, last->value->fingerprint);
  EXPECT_THAT(rules::judge({trace, machine}), IsEmpty());
}

TEST_F(FourCores, AFinishedMemberProvesADeadlock) {
  reduce(0);
  reduce(1);
  trace.cores[3].life = rehearsal::Life::kFinished;
  EXPECT_THAT(stuck(), ElementsAre(0, 1));
  EXPECT_FALSE(rules::is_at_rest({trace, machine}));
  EXPECT_THAT(rules::judge({trace, machine}).at(0).message, HasSubstr("core 3 has finished"));
}

TEST_F(FourCores, AFinishedMemberWithWorkLeftProvesNothing) {
  reduce(3, {{0, 1}, {2, 3}});
  reduce(3);
  trace.cores[3].life = rehearsal::Life::kFinished;
  reduce(0);
  EXPECT_THAT(stuck(), IsEmpty());
}

TEST_F(FourCores, HeadsThatDisagreeProveADeadlock) {
  reduce(0, {}, 2);
  reduce(1, {}, 3);
  EXPECT_THAT(stuck(), ElementsAre(0, 1));
}

TEST_F(FourCores, ACycleOfGroupsIsADeadlockAndAChainIsNot) {
  reduce(0, {{0, 1}, {2, 3}});
  reduce(1, {{1, 2}, {0, 3}});
  EXPECT_THAT(stuck(), IsEmpty());
  reduce(2, {{0, 2}, {1, 3}});
  EXPECT_THAT(stuck(), ElementsAre(0, 1, 2));
}

TEST_F(FourCores, AnObstacleIsNeverReady) {
  trace.block(Fault::kUnreadableProgram, "cut short");
  EXPECT_EQ(rules::judge({trace, machine}).at(0).weight, rules::Weight::kDoubt);
}

TEST_F(FourCores, ARuleThatFailsLeavesADoubtAndTheOtherFindings) {
  trace.samplers[{"train.py", 3}] = {4, {0}, true};
  trace.used_cores = {0, 1, 2, 3};
  trace.habits.resize(2);
  trace.habits[0].reads[{"train.py", 9}].fingerprints = {1};
  trace.habits[1].reads[{"train.py", 9}].fingerprints = {2};
  rules::Evidence evidence{trace, machine};
  evidence.uses_of = [](auto&) -> std::vector<rules::Use> { throw std::runtime_error("lost"); };
  const rules::Findings findings = rules::judge(evidence);
  EXPECT_EQ(findings.at(0).code, "unread-shards");
  EXPECT_EQ(findings.at(1).weight, rules::Weight::kDoubt);
  EXPECT_THAT(findings.at(1).message, HasSubstr("lost"));
}

TEST(Precedence, ACauseTakesTheWeightOfWhatItExplains) {
  const auto finding = [](const char* code, rules::Weight weight) {
    return rules::Finding{code, "", weight, "", "", {}};
  };
  const rules::Findings causes = rules::causes_among(
      {finding("one-core", rules::Weight::kWarning), finding("hbm-overflow", rules::Weight::kError),
       finding("no-step-barrier", rules::Weight::kWarning)});
  ASSERT_EQ(causes.size(), 2U);
  EXPECT_EQ(causes[0].code, "no-step-barrier");
  EXPECT_EQ(causes[0].weight, rules::Weight::kError);
}

TEST(Wording, CoresAreNamedInRuns) {
  EXPECT_EQ(rules::name_cores({3}), "core 3");
  EXPECT_EQ(rules::name_cores({5, 1, 0, 2, 2, 7}), "cores 0-2, 5, 7");
}

}  // namespace
}  // namespace tpuready::testing
