// What one core does again and again: compile, read, update and keep. It grows with programs and
// source lines, and lasts through every launch of ranks.
#pragma once

#include <map>
#include <unordered_map>

#include "rehearsal/growth.h"
#include "rehearsal/ledger.h"
#include "rehearsal/location.h"

namespace tpuready::rehearsal {

// The programs of one family that one line had compiled.
struct Series {
  std::vector<const ProgramCost*> programs;  // The first few.
  std::int64_t compiles = 0;                 // At most one a step.
  std::int64_t launches = 0, last_step = -1;
  double instructions = 0;  // Over the compiles.

  // A sound script compiles for its first step, its second, its last batch and each of a few
  // buckets of lengths.
  bool is_storm() const;
};

// Counts the updates, or the steps, in which something happened.
struct Streak {
  std::int64_t count = 0, last = -1;
  std::int64_t in_a_row = 0, most_in_a_row = 0;

  void add(std::int64_t moment);
};

// What one line reads from the device.
struct Reading {
  std::vector<Hash> fingerprints;  // Of the first few values.
  Bytes bytes = 0;
  Streak cuts;                              // The updates in whose forward pass it forced a launch.
  std::map<std::string, Streak> fallbacks;  // By op: the steps in which it ran on the CPU.
  Location validation_loop;                 // If it read in or after one.
  bool read_shard = false;  // After a pass over a shard, with no collective since that began.
  bool repeats_collective = false;  // It has read with a collective pending.
};

struct Unbarriered {
  std::int64_t updates = 0, skipped = 0;
  Location location;
};

// How a core's HBM fills from step to step.
struct Hoard {
  Growth growth;
  const ProgramCost* program = nullptr;
  // What was there near the start of its first lasting rise, and at its end, by shape.
  std::map<Hash, cost::Holding> first, latest;

  void sample(const ProgramCost& step, const Stock& stock, Bytes resident);
};

struct Habits {
  std::int64_t steps = 0;  // Launches of a model's pass.
  std::int64_t skipped_batches = 0;
  std::map<std::pair<Location, Hash>, Series> series;
  std::unordered_map<const ProgramCost*, Series*> series_of;
  Location padding;  // Where a loader makes batches that change shape.

  std::map<Location, Reading> reads;
  Location last_update;
  Unbarriered unbarriered, most_unbarriered;
  std::int64_t most_instructions = 0;

  Hoard training, inference;
  Growth host;

  const Series& compile(const Location& location, const ProgramCost& program);
  void launch(const ProgramCost& program, const Stock& stock, Bytes resident);
  void update(const Location& location, bool weights_are_pending);
  void skip(std::int64_t batches, std::int64_t updates);

  // Whether the few steps of a short epoch leave it open if compiling or growing goes on.
  bool needs_more_steps(std::int64_t updates_done, std::int64_t updates_left,
                        const cost::Hardware& hardware) const;
};

}  // namespace tpuready::rehearsal
