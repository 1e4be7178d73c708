// Follows an amount of memory from step to step, and keeps the stretch in which it grew most.
#pragma once

#include <cstdint>
#include <vector>

namespace tpuready::rehearsal {

class Growth {
 public:
  // Less than this a step is no leak worth a word.
  static constexpr double kLeastRise = 1 << 20;

  struct Stretch {
    std::int64_t first_step = 0;
    double first_bytes = 0;
    std::int64_t steps = 0;     // In which it rose, the skipped ones among them.
    std::vector<double> rises;  // The first few.

    // The median, since the first step also makes the optimizer's state. 0 until there are enough.
    double rate() const;
    double total() const { return rate() * steps; }
  };

  void sample(double bytes);

  // The next sample starts from its own level: something other than a step has changed it.
  void disturb() { is_disturbed_ = true; }

  // Steps that were left out would have done as the last one did.
  void skip(std::int64_t steps);

  bool is_rising() const { return is_rising_; }
  const Stretch& current() const { return current_; }
  const Stretch& worst() const { return current_.total() > worst_.total() ? current_ : worst_; }

 private:
  Stretch current_, worst_;
  std::int64_t steps_ = 0;
  double last_ = 0, highest_ = 0;
  bool is_rising_ = false, is_disturbed_ = true;
};

}  // namespace tpuready::rehearsal
