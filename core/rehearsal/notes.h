#pragma once

#include <string_view>
#include <unordered_map>

#include "rehearsal/trace.h"
#include "wire/messages.h"

namespace tpuready::rehearsal {

struct Buffer {
  device::SlotPtr slot;
  Entry entry;
  // For a result of a small launch with a product in it: the barriers that its core had passed.
  std::optional<std::int64_t> cut_at = {};
  std::int64_t computed_at = 0;  // The number of the last launch with a product that led to it.
  Reading* reading = nullptr;    // The line that is about to read it.
};

struct Sender {
  std::int64_t pid = 0;
  // Its cores by device id; empty before it has opened the TPU.
  std::map<std::int64_t, std::int64_t> cores;
  std::unordered_map<wire::BufferId, Buffer> buffers;
};

struct Loaded {
  device::ProgramPtr program;
  ProgramCost* cost = nullptr;
};
using Programs = std::unordered_map<Hash, Loaded>;

// Enters a hook's event in the trace, and gives the answer to one that asks something.
std::int64_t take_note(Trace& trace, const Programs& programs, Sender& sender,
                       std::string_view json, bool after_guess);

// How many of a training pass's batches to leave out, once `done` have run and weights are
// updated every `period`. `fewest` is the shortest core's count. Every core leaves out the same
// whole number of periods, so each keeps its own tail.
std::int64_t batches_to_skip(std::int64_t fewest, std::int64_t done, std::int64_t period);

}  // namespace tpuready::rehearsal
