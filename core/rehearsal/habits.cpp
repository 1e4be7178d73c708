#include "rehearsal/habits.h"

#include <algorithm>

namespace tpuready::rehearsal {
namespace {

constexpr std::size_t kMostProgramsKept = 12;

// How far a short epoch is drawn out: while it compiles, and while it heads for the end of HBM.
constexpr std::int64_t kEnoughCompiles = 12, kMostUpdatesCompiling = 24, kMostUpdatesGrowing = 64;

std::map<Hash, cost::Holding> by_shape(const Stock& stock) {
  std::map<Hash, cost::Holding> holdings;
  for (const auto& [key, holding] : stock) {
    holdings[key.first].shape = holding.shape;
    holdings[key.first].bytes += holding.bytes;
  }
  return holdings;
}

}  // namespace

bool Series::is_storm() const {
  if (compiles >= 16) return true;
  if (compiles >= kEnoughCompiles) return 2 * compiles > launches;
  if (compiles >= 8) return compiles > 0.6 * launches;
  return compiles >= 5 && compiles + 1 >= launches;
}

void Streak::add(std::int64_t moment) {
  if (moment == last) return;
  in_a_row = count > 0 && moment == last + 1 ? in_a_row + 1 : 1;
  most_in_a_row = std::max(most_in_a_row, in_a_row);
  last = moment;
  ++count;
}

void Hoard::sample(const ProgramCost& step, const Stock& stock, Bytes resident) {
  const bool is_described = growth.worst().rate() > 0;
  growth.sample(resident);
  if (is_described || !growth.is_rising()) return;
  // The first rise may be the optimizer's state.
  (growth.current().rises.size() == 1 ? first : latest) = by_shape(stock);
  // Only the first programs carry source lines.
  if (program == nullptr || !step.estimate.program->module().frames.empty()) program = &step;
}

const Series& Habits::compile(const Location& location, const ProgramCost& program) {
  const cost::Traits& traits = program.estimate.traits;
  Series& own = series[{location, traits.family}];
  series_of[&program] = &own;
  host.disturb();
  // Control traffic, such as a rendezvous, has a program for each length of message.
  if (own.last_step == steps || (traits.communicates && traits.products == 0)) return own;
  own.last_step = steps;
  ++own.compiles;
  own.instructions += traits.instructions;
  if (own.programs.size() < kMostProgramsKept) own.programs.push_back(&program);
  return own;
}

void Habits::launch(const ProgramCost& program, const Stock& stock, Bytes resident) {
  const cost::Estimate& estimate = program.estimate;
  if (const auto found = series_of.find(&program); found != series_of.end()) {
    ++found->second->launches;
  }
  most_instructions = std::max(most_instructions, estimate.traits.instructions);
  if (!estimate.traits.is_step()) return;
  ++steps;
  (estimate.trained > 0 ? training : inference).sample(program, stock, resident);
}

void Habits::update(const Location& location, bool weights_are_pending) {
  last_update = location;
  if (!weights_are_pending) unbarriered = {};
  ++unbarriered.updates;
  unbarriered.location = location;
  if (unbarriered.updates + unbarriered.skipped >
      most_unbarriered.updates + most_unbarriered.skipped) {
    most_unbarriered = unbarriered;
  }
}

void Habits::skip(std::int64_t batches, std::int64_t updates) {
  skipped_batches += batches;
  if (unbarriered.updates > 0) unbarriered.skipped += updates;
  training.growth.skip(batches);
  host.skip(updates);
}

bool Habits::needs_more_steps(std::int64_t updates_done, std::int64_t updates_left,
                              const cost::Hardware& hardware) const {
  const auto is_unsettled = [](const Growth& growth) {
    return growth.is_rising() && growth.current().rate() == 0;
  };
  const Growth& hbm = training.growth;
  // A store of bounded length would stop short of the limit.
  if (hbm.is_rising() && updates_done < kMostUpdatesGrowing) {
    const Growth::Stretch& stretch = hbm.current();
    const double end = stretch.first_bytes + stretch.rate() * (stretch.steps + updates_left);
    if (end > hardware.hbm / 2 && stretch.first_bytes + stretch.total() < hardware.hbm) return true;
  }
  // With no barrier, each further step only makes the one graph longer.
  if (updates_done >= kMostUpdatesCompiling || unbarriered.updates > 1) return false;
  return is_unsettled(hbm) || is_unsettled(host) ||
         std::any_of(series.begin(), series.end(), [&](const auto& entry) {
           const Series& own = entry.second;
           return own.compiles >= 2 && own.compiles < kEnoughCompiles &&
                  steps - own.last_step <= (own.compiles > 2 ? own.compiles : 1);
         });
}

}  // namespace tpuready::rehearsal
