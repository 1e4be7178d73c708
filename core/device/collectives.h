#pragma once

#include <string>
#include <vector>

#include "device/program.h"

namespace tpuready::device {

// Which core runs each (replica, partition) of a program, replica-major.
struct Assignment {
  std::int64_t partitions = 1;
  std::vector<std::int64_t> cores;
};

// A core that has reached a collective.
struct Arrival {
  ProgramPtr program;
  const Step* step = nullptr;
  std::vector<std::int64_t> group;  // Cores, in the collective's own order.
  std::int64_t source = -1;         // For collective-permute: the core that sends to this one.
  Values operands;
  Hash signature = 0;  // Of the op and its shapes.

  // Whether both belong to the same collective.
  bool meets(const Arrival& other) const {
    return signature == other.signature && group == other.group;
  }

  // Such as "all-reduce of f32[768]".
  std::string describe() const;
};

// `position` is the core's place in the assignment.
Arrival arrive(const ProgramPtr& program, const Step& step, Values operands,
               const Assignment& assignment, std::int64_t position);

// The result for each member, given their arrivals in group order.
Values complete(std::span<const Arrival* const> members, const Budget& budget);

}  // namespace tpuready::device
