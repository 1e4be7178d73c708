// What makes a step wait for the host, or makes its graph too long.
#include <algorithm>

#include "rules/rules.h"

namespace tpuready::rules {
namespace {

using rehearsal::Habits;

// Once or twice is setting up.
constexpr std::int64_t kHabit = 3;

constexpr std::int64_t kFewestUnbarriered = 4, kFewestUnbarrieredInAll = 8;

// torch_xla cuts a graph at this many ops, wherever it then stands.
constexpr double kLongestGraph = 100'000;

// Forwards and backwards, a weight is in two products for each step of a recurrence.
constexpr std::int64_t kLongRecurrence = 128;

// A fallback's counter is shared by the threads of a process, so a line may be given another's.
std::map<std::string, std::pair<Location, std::int64_t>> lines_of_fallbacks(const Trace& trace) {
  std::map<std::string, std::pair<Location, std::int64_t>> lines;
  for (const Habits& habits : trace.habits) {
    for (const auto& [location, reading] : habits.reads) {
      for (const auto& [op, streak] : reading.fallbacks) {
        if (streak.count >= kHabit && streak.count > lines[op].second)
          lines[op] = {location, streak.count};
      }
    }
  }
  return lines;
}

Finding piled_up(const std::string& what, double ops, const Location& location) {
  std::string message = what + " in a row have no step barrier, and pile up in one graph";
  if (ops > 0) message += fmt::format("\nit would have about {:.0f} ops", ops);
  message += "\nits compile time and its memory grow with every step";
  return {"no-step-barrier",
          "recompile",
          ops > kLongestGraph ? Weight::kError : Weight::kWarning,
          message,
          "call torch_xla.sync() after each step, or read the batches through MpDeviceLoader",
          location};
}

// The loop with the most batches of those in which nothing was launched.
Location longest_pass(const Trace& trace) {
  std::pair<std::int64_t, Location> longest;
  for (const rehearsal::CoreTrace& core : trace.cores) {
    for (const auto& [key, pass] : core.passes) {
      if (pass.seconds == 0) longest = std::max(longest, {pass.batches, key.loop});
    }
  }
  return longest.second;
}

}  // namespace

Findings find_fallbacks(const Evidence& evidence) {
  std::map<Location, std::vector<std::string>> ops_at;
  for (const auto& [op, line] : lines_of_fallbacks(evidence.trace))
    ops_at[line.first].push_back(op);
  Findings findings;
  for (const auto& [location, ops] : ops_at) {
    findings.push_back(
        {"cpu-fallback", "fallback", Weight::kWarning,
         fmt::format("{} would run on the CPU, step after step\nthe TPU stops for it each time, "
                     "and its arrays go to the host and back",
                     fmt::join(ops, ", ")),
         "write it with ops that torch_xla has, on fixed shapes, or move it into the data loader",
         location});
  }
  return findings;
}

Findings find_host_reads(const Evidence& evidence) {
  std::set<Location> lines;
  for (const Habits& habits : evidence.trace.habits) {
    for (const auto& [location, reading] : habits.reads) {
      if (reading.cuts.most_in_a_row >= kHabit && reading.fallbacks.empty()) lines.insert(location);
    }
  }
  Findings findings;
  for (const Location& location : lines) {
    findings.push_back(
        {"host-read", "fallback", Weight::kWarning,
         "every training step stops here to read a value\nthe TPU computes all that leads to it, "
         "waits for the host, and computes it again at the step's barrier",
         "read it after the barrier, with xm.add_step_closure, or sum it on the device and read "
         "the "
         "sum once an epoch",
         location});
  }
  return findings;
}

Findings find_missing_barrier(const Evidence& evidence) {
  for (const Habits& habits : evidence.trace.habits) {
    const auto& [run, skipped, location] = habits.most_unbarriered;
    if (run < kFewestUnbarriered || run + skipped < kFewestUnbarrieredInAll) continue;
    const double ops = 1.0 * habits.most_instructions / run * (run + skipped);
    return {piled_up(fmt::format("{} updates", run + skipped), ops, location)};
  }
  return {};
}

Findings find_unrolled_loops(const Evidence& evidence) {
  const rehearsal::ProgramCost* longest = nullptr;
  const auto rank = [](const rehearsal::ProgramCost& program) {
    const cost::Traits& traits = program.estimate.traits;
    return std::tuple(traits.reuse_frame != 0, traits.most_reuse, traits.instructions);
  };
  for (const auto& [key, program] : evidence.trace.ledger.programs()) {
    if (!program.crowding || program.estimate.traits.most_reuse < 2 * kLongRecurrence) continue;
    if (longest == nullptr || rank(program) > rank(*longest)) longest = &program;
  }
  if (longest == nullptr) return {};
  const cost::Traits& traits = longest->estimate.traits;
  // A recurrence cuts one input into rounds; a loop over batches uploads one for each.
  if (evidence.trace.frameworks.contains("torch_xla") && evidence.trace.newest_pass &&
      std::ssize(longest->estimate.program->arguments()) >= traits.most_reuse) {
    return {piled_up(fmt::format("about {} batches", traits.most_reuse), traits.instructions,
                     longest_pass(evidence.trace))};
  }
  const Location location =
      users_line(longest->estimate.program->module(), traits.reuse_frame, evidence);
  return {{"unrolled-loop", "recompile", Weight::kWarning,
           fmt::format("a loop is written out round by round, into a program of {} ops\none array "
                       "is in {} products; compiling that can take many minutes",
                       traits.instructions, traits.most_reuse),
           "use a scan (jax.lax.scan, torch_xla.experimental.scan), or shorter sequences",
           location ? location : longest->first_caller}};
}

}  // namespace tpuready::rules
