#include "rehearsal/growth.h"

#include <algorithm>
#include <utility>

namespace tpuready::rehearsal {
namespace {

constexpr std::size_t kFewestRises = 4, kMostRises = 15;

}  // namespace

double Growth::Stretch::rate() const {
  if (rises.size() < kFewestRises) return 0;
  std::vector<double> sorted = rises;
  std::sort(sorted.begin(), sorted.end());
  return sorted[(sorted.size() - 1) / 2];
}

void Growth::sample(double bytes) {
  const double rise = bytes - std::exchange(last_, bytes);
  const bool is_measured = !std::exchange(is_disturbed_, false);
  const bool is_established = current_.rate() > 0;
  ++steps_;
  if (is_measured) is_rising_ = rise >= kLeastRise;
  const bool was_freed = bytes < (current_.first_bytes + highest_) / 2;
  if (is_established ? was_freed : !is_rising_) {
    worst_ = worst();
    current_ = {steps_, bytes, 0, {}};
    highest_ = bytes;
    is_rising_ = false;
  } else if (is_rising_) {
    highest_ = std::max(highest_, bytes);
    ++current_.steps;
    if (is_measured && current_.rises.size() < kMostRises) current_.rises.push_back(rise);
  }
}

void Growth::skip(std::int64_t steps) {
  steps_ += steps;
  if (is_rising_) current_.steps += steps;
}

}  // namespace tpuready::rehearsal
