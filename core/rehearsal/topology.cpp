#include "rehearsal/topology.h"

#include <charconv>
#include <numeric>

namespace tpuready::rehearsal {
namespace {

Dims numbers_in(std::string_view name, const std::string& text, std::int64_t most) {
  Dims numbers;
  const char* end = text.data() + text.size();
  for (const char* at = text.data(); at < end; ++at) {
    const auto [next, error] = std::from_chars(at, end, numbers.emplace_back());
    if (error != std::errc{} || (next != end && *next != ',') || numbers.back() < 0 ||
        numbers.back() > most || std::ssize(numbers) > 8) {
      fail(Fault::kMisuse, "{}={} does not fit this TPU", name, text);
    }
    at = next;
  }
  return numbers;
}

}  // namespace

wire::Topology topology_for(const Target& target, const wire::Attach& variables) {
  Dims chips = numbers_in("TPU_VISIBLE_CHIPS", variables.visible_chips, target.chips() - 1);
  const Dims bounds = numbers_in("TPU_PROCESS_BOUNDS", variables.process_bounds, target.chips());
  const auto processes = std::accumulate(bounds.begin(), bounds.end(), 1L, std::multiplies{});
  const std::int64_t chips_each = chips.empty() ? target.chips() : std::ssize(chips);
  if (processes < 1 || processes * chips_each > target.chips()) {
    fail(Fault::kMisuse, "TPU_PROCESS_BOUNDS={} with {} chips a process does not fit {} chips",
         variables.process_bounds, chips_each, target.chips());
  }

  wire::Topology topology{target.device_kind, target.hbm_bytes, 0, {}};
  if (processes > 1 || chips.empty()) {
    chips.resize(processes * chips_each);
    std::iota(chips.begin(), chips.end(), 0);
  }
  if (processes > 1) {
    const Dims task = numbers_in("CLOUD_TPU_TASK_ID", variables.task_id, processes - 1);
    topology.process = task.empty() ? 0 : task[0];
  }
  const Dims& grid = target.chip_grid;
  for (std::int64_t i = 0; i < std::ssize(chips); ++i) {
    for (std::int64_t on_chip = 0; on_chip < target.cores_per_chip; ++on_chip) {
      topology.devices.push_back({std::ssize(topology.devices),
                                  chips[i] * target.cores_per_chip + on_chip,
                                  i / chips_each,
                                  on_chip,
                                  {i % grid[0], i / grid[0] % grid[1], i / grid[0] / grid[1]}});
    }
  }
  return topology;
}

}  // namespace tpuready::rehearsal
