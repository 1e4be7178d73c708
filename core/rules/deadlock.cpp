#include <algorithm>

#include "rules/rules.h"

namespace tpuready::rules {
namespace {

using rehearsal::CoreTrace;
using rehearsal::Life;

bool has_ended(const Evidence& evidence, std::int64_t core) {
  return evidence.trace.cores[core].life == Life::kFinished && evidence.machine.is_drained(core);
}

const char* by_number(const Dims& cores, const char* one, const char* many) {
  return cores.size() == 1 ? one : many;
}

std::string describe_all(const Evidence& evidence, const Dims& stuck) {
  std::vector<std::string> lines = describe_waits(evidence, stuck);
  Dims ended;
  for (std::int64_t core = 0; core < std::ssize(evidence.trace.cores); ++core) {
    if (has_ended(evidence, core)) ended.push_back(core);
  }
  if (!ended.empty()) {
    lines.push_back(
        fmt::format("{} {} finished", name_cores(ended), by_number(ended, "has", "have")));
  }
  return fmt::format("{}", fmt::join(lines, "\n"));
}

// A core is stuck in a pass in which it has more batches than another.
std::optional<Finding> uneven_batches(const Evidence& evidence, const Dims& stuck) {
  const std::vector<CoreTrace>& cores = evidence.trace.cores;
  for (const std::int64_t suspect : stuck) {
    const rehearsal::Site& site = cores[suspect].waiting_at;
    if (!site.pass) continue;
    std::map<std::int64_t, Dims, std::greater<>> by_count;
    for (std::int64_t core = 0; core < std::ssize(cores); ++core) {
      const auto found = cores[core].passes.find(*site.pass);
      if (found != cores[core].passes.end()) by_count[found->second.batches].push_back(core);
    }
    // An unsized loader that has not ended has given more than any that has.
    const auto own = cores[suspect].passes.find(*site.pass);
    const auto fewest = std::find_if(by_count.rbegin(), by_count.rend(),
                                     [](const auto& entry) { return entry.first >= 0; });
    if (own == cores[suspect].passes.end() || fewest == by_count.rend() ||
        own->second.batches == fewest->first) {
      continue;
    }
    std::vector<std::string> counts;
    Dims waiting;
    for (const auto& [count, members] : by_count) {
      counts.push_back(fmt::format("{} {} {} batches", name_cores(members),
                                   by_number(members, "has", "have"),
                                   count < 0 ? "more" : std::to_string(count)));
      if (count != fewest->first) waiting.insert(waiting.end(), members.begin(), members.end());
    }
    return Finding{
        "uneven-batches",
        "hang",
        Weight::kError,
        fmt::format("{} would wait forever in epoch {}\n{}, so a collective never completes\n{}",
                    name_cores(waiting), site.pass->round, fmt::join(counts, " and "),
                    describe_all(evidence, stuck)),
        "give every core the same number of batches: shard with DistributedSampler instead of by "
        "hand",
        site.location};
  }
  return std::nullopt;
}

std::int64_t arrivals_at(const CoreTrace& core, const Location& location) {
  const auto found = core.arrivals.find(location);
  return found == core.arrivals.end() ? 0 : found->second;
}

// A collective that only some cores run can complete against the next one of the others, and
// leave them one behind until much later. Lines that merely stand in for each other, as in the two
// arms of an `if`, are told apart by no core ever reaching the other's.
std::optional<std::pair<Dims, Location>> first_slip(const Trace& trace) {
  for (const auto& crossing : trace.crossings) {
    for (const auto& [core, line] : crossing) {
      for (const auto& [other, other_line] : crossing) {
        if (line == other_line || arrivals_at(trace.cores[core], other_line) == 0 ||
            arrivals_at(trace.cores[core], line) <= arrivals_at(trace.cores[other], line)) {
          continue;
        }
        Dims ahead;
        for (const auto& [member, member_line] : crossing) {
          if (member_line == line) ahead.push_back(member);
        }
        return std::pair{ahead, line};
      }
    }
  }
  return std::nullopt;
}

// A read before the step's barrier runs the collectives that it depends on, and the barrier runs
// them again. That is sound only if every core reads.
std::optional<std::pair<Dims, Location>> first_repeat(const Trace& trace) {
  for (const CoreTrace& suspect : trace.cores) {
    for (const auto& [line, calls] : suspect.calls) {
      Dims repeaters, callers;
      for (std::int64_t core = 0; core < std::ssize(trace.cores); ++core) {
        const auto own = trace.cores[core].calls.find(line);
        if (own == trace.cores[core].calls.end()) continue;
        callers.push_back(core);
        if (arrivals_at(trace.cores[core], line) > own->second) repeaters.push_back(core);
      }
      if (!repeaters.empty() && repeaters != callers) return std::pair{repeaters, line};
    }
  }
  return std::nullopt;
}

// Of the lines at which cores wait, the one with the fewest cores.
Location odd_line(const Trace& trace, const Dims& stuck) {
  const auto line_of = [&](std::int64_t core) { return trace.cores[core].waiting_at.location; };
  std::map<Location, int> cores_at;
  for (const std::int64_t core : stuck) ++cores_at[line_of(core)];
  return line_of(*std::min_element(stuck.begin(), stuck.end(), [&](auto a, auto b) {
    return cores_at[line_of(a)] < cores_at[line_of(b)];
  }));
}

// The line at which these cores have read a value that the others have not.
Location lone_read(const Trace& trace, const Dims& cores) {
  if (trace.habits.empty()) return {};
  for (const auto& [line, reading] : trace.habits[cores[0]].reads) {
    Dims readers;
    for (std::int64_t core = 0; core < std::ssize(trace.habits); ++core) {
      const auto own = trace.habits[core].reads.find(line);
      if (own != trace.habits[core].reads.end() && own->second.repeats_collective)
        readers.push_back(core);
    }
    if (readers == cores) return line;
  }
  return {};
}

// Whether all of them wait at one line, where only their arrays can differ.
bool differ_in_shape_alone(const Evidence& evidence, const Dims& stuck) {
  const auto& cores = evidence.trace.cores;
  const device::Arrival& first = *evidence.machine.arrival(stuck[0]);
  const Location& line = cores[stuck[0]].waiting_at.location;
  const auto is_there = [&](auto core) { return cores[core].waiting_at.location == line; };
  const auto has_other_shape = [&](auto core) {
    return evidence.machine.arrival(core)->signature != first.signature;
  };
  return line && std::all_of(stuck.begin(), stuck.end(), is_there) &&
         std::any_of(stuck.begin(), stuck.end(), has_other_shape);
}

}  // namespace

Dims stuck_cores(const Evidence& evidence) {
  const std::int64_t count = std::ssize(evidence.trace.cores);
  std::vector<bool> can_move(count);
  for (std::int64_t core = 0; core < count; ++core) {
    can_move[core] = evidence.machine.arrival(core) == nullptr && !has_ended(evidence, core);
  }
  // A waiting core can move if every member that is not waiting with it can.
  for (bool changed = true; changed;) {
    changed = false;
    for (std::int64_t core = 0; core < count; ++core) {
      const device::Arrival* arrival = evidence.machine.arrival(core);
      if (can_move[core] || arrival == nullptr) continue;
      can_move[core] = std::all_of(arrival->group.begin(), arrival->group.end(), [&](auto member) {
        const device::Arrival* other = evidence.machine.arrival(member);
        return can_move[member] || (other != nullptr && other->meets(*arrival));
      });
      changed |= can_move[core];
    }
  }
  Dims stuck;
  for (std::int64_t core = 0; core < count; ++core) {
    const bool alive = evidence.trace.cores[core].pid != 0;
    if (alive && !can_move[core] && evidence.machine.arrival(core) != nullptr)
      stuck.push_back(core);
  }
  return stuck;
}

std::vector<std::string> describe_waits(const Evidence& evidence, const Dims& cores) {
  std::map<std::string, Dims> by_place;
  std::vector<std::string> places;
  for (const std::int64_t core : cores) {
    const std::string place =
        fmt::format("{} at {}", evidence.machine.arrival(core)->describe(),
                    name_line(evidence.trace.cores[core].waiting_at.location));
    if (by_place[place].empty()) places.push_back(place);
    by_place[place].push_back(core);
  }
  for (std::string& place : places) {
    const Dims& members = by_place[place];
    place = fmt::format("{} {} in the {}", name_cores(members), by_number(members, "waits", "wait"),
                        place);
  }
  return places;
}

Findings find_deadlock(const Evidence& evidence) {
  const Dims stuck = stuck_cores(evidence);
  if (stuck.empty()) return {};
  if (auto finding = uneven_batches(evidence, stuck)) return {*finding};

  Finding finding{
      "deadlock",
      "hang",
      Weight::kError,
      fmt::format("{} would wait forever\n{}", name_cores(stuck), describe_all(evidence, stuck)),
      "every core must run the same collectives, in the same order and with the same "
      "shapes: move this one out of any branch or loop that differs between cores",
      odd_line(evidence.trace, stuck)};
  if (const auto repeat = first_repeat(evidence.trace)) {
    const Location read = lone_read(evidence.trace, repeat->first);
    finding.location = read ? read : repeat->second;
    finding.message += fmt::format(
        "\n{} ran the collective of {} again: a value that depends on it was read there alone, "
        "before the step's barrier",
        name_cores(repeat->first), name_line(repeat->second));
    finding.fix =
        "read the value (.item(), print, .cpu()) on every core, or after torch_xla.sync()";
    return {finding};
  }
  std::set<Location> suspects;
  if (const auto slip = first_slip(evidence.trace)) {
    finding.location = slip->second;
    finding.message += fmt::format("\nthe cores fell out of step at {}, a collective of {} alone",
                                   name_line(slip->second), name_cores(slip->first));
    suspects.insert(slip->second);
  } else if (differ_in_shape_alone(evidence, stuck)) {
    finding.code = "mismatched-shapes";
    finding.fix =
        "pad the arrays to one shape on every core, and have every core compute the same gradients";
    return {finding};
  }
  for (const std::int64_t core : stuck)
    suspects.insert(evidence.trace.cores[core].waiting_at.location);
  if (std::optional<Finding> branch = branch_over(suspects, evidence)) {
    branch->weight = Weight::kError;
    branch->message = finding.message + "\n" + branch->message;
    return {*branch};
  }
  return {finding};
}

}  // namespace tpuready::rules
