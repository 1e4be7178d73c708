#include <gmock/gmock.h>

#include "rehearsal/notes.h"
#include "rehearsal/topology.h"
#include "wire/codec.h"

namespace tpuready::rehearsal {
namespace {

const Target kV3{"TPU v3", {2, 2, 1}, 2, 0};

Dims cores_of(const wire::Attach& variables) {
  const wire::Topology topology = topology_for(kV3, variables);
  Dims cores;
  for (const wire::Device& device : topology.devices) {
    if (device.process == topology.process) cores.push_back(device.core);
  }
  return cores;
}

TEST(Topology, FollowsLibtpusVariables) {
  EXPECT_EQ(cores_of({}), (Dims{0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(cores_of({0, "2", "2,2,1", "2"}), (Dims{4, 5}));
  EXPECT_EQ(topology_for(kV3, {0, "2", "2,2,1", "2"}).devices.size(), 8U);
  EXPECT_EQ(cores_of({0, "3", "1,1,1", ""}), (Dims{6, 7}));
}

TEST(Topology, RefusesVariablesThatDoNotFit) {
  EXPECT_THROW(cores_of({0, "4", "", ""}), Error);
  EXPECT_THROW(cores_of({0, "x", "", ""}), Error);
  EXPECT_THROW(cores_of({0, "0", "2,4,1", "0"}), Error);
  EXPECT_THROW(cores_of({0, "0", "2,2,1", "4"}), Error);
}

TEST(Skipping, KeepsTheTailAndThePhaseOfAccumulation) {
  for (std::int64_t period = 1; period < 9; ++period) {
    for (std::int64_t batches = 2 * period; batches < 200; ++batches) {
      const std::int64_t skipped = batches_to_skip(batches, 2 * period, period);
      const std::int64_t tail = batches - 2 * period - skipped;
      EXPECT_EQ(skipped % period, 0);
      EXPECT_LT(tail, 2 + period);
      EXPECT_TRUE(skipped == 0 || tail >= 2);
    }
  }
}

TEST(Wire, AFrameIsTakenOnlyWhenWhole) {
  std::string bytes;
  wire::append_frame(bytes, wire::Request(wire::Execute{7, 8, 1, 2, {0, 1}, {4, 5, 6}, 9}));
  for (std::size_t size = 0; size < bytes.size(); ++size) {
    std::string_view part(bytes.data(), size);
    EXPECT_FALSE(wire::next_frame(part).has_value());
  }
  std::string_view whole = bytes;
  std::string_view frame = wire::next_frame(whole).value_or("");
  const auto execute = std::get<wire::Execute>(wire::decode<wire::Request>(frame));
  EXPECT_THAT(execute.arguments, ::testing::ElementsAre(4, 5, 6));
  EXPECT_EQ(execute.first_result, 9U);
  EXPECT_TRUE(whole.empty());
}

}  // namespace
}  // namespace tpuready::rehearsal
