// Where the value of a line goes in its file, as tpuready/flow.py reads it from the source.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace tpuready::rules {

struct Use {
  std::string kind;  // "branch", "keep", "report" or "schedule".
  std::int64_t line = 0;
  std::vector<std::int64_t> loops;  // The first lines of those around it.
  // For a branch: the first and last lines of all that it decides about.
  std::vector<std::pair<std::int64_t, std::int64_t>> decides;
};

}  // namespace tpuready::rules
