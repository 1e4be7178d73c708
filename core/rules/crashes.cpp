#include <algorithm>
#include <array>
#include <csignal>
#include <cstring>

#include "rules/rules.h"
#include "wire/messages.h"

namespace tpuready::rules {
namespace {

using rehearsal::Exception;

// Failures that say more about the checking machine than about the script.
struct Excuse {
  std::string_view code, kind, lack, fix;
  std::vector<std::string_view> types, texts;
};

const std::array<Excuse, 8> kExcuses = {{
    {"unsupported",
     "setup",
     "the script asked for something that the virtual TPU lacks",
     "this is a limit of tpuready, not a fault of the script: please report it",
     {},
     {wire::kOwnErrorMark, "Unexpected XLA sharding override"}},
    {"disk-full",
     "setup",
     "the disk that holds tpuready's scratch folder is full",
     "free some space, or point TMPDIR at a larger disk, and check again",
     {},
     {"No space left on device", "Disk quota exceeded"}},
    {"remote-write-refused",
     "setup",
     "the script failed after tpuready had refused a remote write",
     "turn that upload off for the rehearsal, and check again",
     {},
     {}},
    {"missing-module",
     "import",
     "this environment lacks a module that the script imports",
     "install it beside tpuready, as it is on the TPU's machine, and check again",
     {"ModuleNotFoundError"},
     {}},
    {"broken-import",
     "import",
     "a compiled module does not load in this environment",
     "install versions that belong together, and check again",
     {},
     {"undefined symbol", "cannot open shared object file"}},
    {"out-of-memory-here",
     "host-memory",
     "this machine ran out of memory",
     "check on a machine with more memory; a TPU's host usually has far more",
     {"MemoryError"},
     {"can't allocate memory", "Cannot allocate memory", "killed by signal: Killed",
      "out of shared memory"}},
    {"no-access",
     "setup",
     "this machine lacks the network access or credentials that the script needs",
     "log in, or download what it needs beforehand, and check again",
     {"ConnectionError", "ConnectError", "URLError", "HTTPError", "HTTPStatusError", "gaierror",
      "GatedRepoError", "DefaultCredentialsError", "NoCredentialsError", "MissingVariable",
      "PermissionError"},
     {}},
    {"missing-file",
     "input",
     "this machine lacks a file that the script opens",
     "if the TPU's machine will have it, copy it here and check again; if not, correct the path",
     {"FileNotFoundError", "HFValidationError"},
     {"No such file or directory", "is not a local folder", "is the correct path to a directory"}},
}};

const Excuse& excuse_named(std::string_view code) {
  return *std::find_if(kExcuses.begin(), kExcuses.end(),
                       [&](auto& row) { return row.code == code; });
}

// Libraries wrap both of these in errors of their own, so they are not known by their type.
const Excuse* excuse_for(const Ending& ending) {
  if (ending.disk_full) return &excuse_named("disk-full");
  return ending.write_refused ? &excuse_named("remote-write-refused") : nullptr;
}

const Excuse* excuse_for(const Exception& exception, const Ending& ending) {
  if (const Excuse* excuse = excuse_for(ending)) return excuse;
  // JAX answers None where the plugin lacks a call, as for cost_analysis().
  if (exception.after_refused_call && exception.message.find("NoneType") != std::string::npos) {
    return &excuse_named("unsupported");
  }
  for (const Excuse& excuse : kExcuses) {
    const auto is_type = [&](std::string_view type) {
      return std::count(exception.types.begin(), exception.types.end(), type) > 0;
    };
    const auto is_text = [&](std::string_view text) {
      return exception.message.find(text) != std::string::npos;
    };
    if (std::any_of(excuse.types.begin(), excuse.types.end(), is_type) ||
        std::any_of(excuse.texts.begin(), excuse.texts.end(), is_text)) {
      return &excuse;
    }
  }
  return nullptr;
}

Finding excused(const Excuse& excuse, const std::string& detail, const Location& location) {
  return {std::string(excuse.code), std::string(excuse.kind),
          Weight::kDoubt,           fmt::format("{}\n{}", excuse.lack, detail),
          std::string(excuse.fix),  location};
}

std::string subject(const Dims& cores, const Trace& trace) {
  const bool is_rank = !cores.empty() && trace.cores[cores[0]].in_rank;
  return is_rank ? name_cores(cores) : "the script";
}

std::string waits_of_the_rest(const Evidence& evidence, const Dims& failed) {
  Dims rest = stuck_cores(evidence);
  std::erase_if(rest,
                [&](auto core) { return std::count(failed.begin(), failed.end(), core) > 0; });
  std::string lines;
  for (const std::string& wait : describe_waits(evidence, rest))
    lines += "\n" + wait + ", for ever";
  return lines;
}

Finding from_exception(const Evidence& evidence, const Exception& exception, const Dims& failed) {
  const std::string type = exception.types.empty() ? "an exception" : exception.types[0];
  const std::string text = exception.message.empty() ? type : type + ": " + exception.message;
  const std::string headline = subject(exception.cores, evidence.trace) + " raised " + text;
  Finding finding{"exception",
                  "abort",
                  Weight::kError,
                  headline + waits_of_the_rest(evidence, failed),
                  "correct the error at this line",
                  exception.location};
  const std::vector<rehearsal::CoreTrace>& cores = evidence.trace.cores;
  const auto ranks =
      std::count_if(cores.begin(), cores.end(), [](auto& core) { return core.in_rank; });
  if (const Excuse* excuse = excuse_for(exception, evidence.ending)) {
    finding = excused(*excuse, headline, exception.location);
  } else if (skips_callbacks(evidence.trace)) {
    finding = excused(excuse_named("unsupported"),
                      headline + "\nits host callbacks were not called", exception.location);
  } else if (exception.after_guess && exception.tests_magnitude) {
    finding.code = "made-up-value";
    finding.weight = Weight::kDoubt;
    finding.message = "the script stopped at a test of a number that may be made up\n" + headline;
    finding.fix =
        "a rehearsal's losses and metrics are not real: turn this test off, and check again";
  } else if (!exception.cores.empty() && std::ssize(failed) < ranks && is_at_rest(evidence)) {
    finding.code = "crash-on-some-cores";
    finding.fix =
        "correct the error at this line: look for what differs between these cores and the rest";
  } else if (std::count(exception.types.begin(), exception.types.end(), "ImportError") > 0) {
    finding.kind = "import";
  }
  finding.traceback = exception.traceback;
  finding.after_guess = exception.after_guess;
  return finding;
}

Findings from_exceptions(const Evidence& evidence, bool echoes) {
  std::vector<Exception> distinct;
  Dims failed;
  for (const Exception& exception : evidence.trace.exceptions) {
    if (exception.is_echo != echoes) continue;
    for (const std::int64_t core : exception.cores) {
      if (std::count(failed.begin(), failed.end(), core) == 0) failed.push_back(core);
    }
    const auto same = std::find_if(distinct.begin(), distinct.end(), [&](const Exception& seen) {
      return seen.location == exception.location && seen.types == exception.types;
    });
    if (same == distinct.end()) {
      distinct.push_back(exception);
      continue;
    }
    Dims cores = device::joined(same->cores, exception.cores);
    // The lowest core's message, whichever came first, so that the report is the same each time.
    if (!exception.cores.empty() &&
        exception.cores[0] == *std::min_element(cores.begin(), cores.end())) {
      *same = exception;
    }
    same->cores = std::move(cores);
  }
  Findings findings;
  for (const Exception& exception : distinct)
    findings.push_back(from_exception(evidence, exception, failed));
  return findings;
}

Finding from_death(const Evidence& evidence, const rehearsal::Process& process, Location location) {
  const std::string who = subject(process.cores, evidence.trace);
  const std::int64_t status = process.status.value_or(0);
  const std::string what =
      status < 0 ? fmt::format("{} died of signal {} ({})", who, -status, strsignal(-status))
                 : fmt::format("{} exited with status {}", who, status);
  if (const Excuse* excuse = excuse_for(evidence.ending)) return excused(*excuse, what, location);
  if (status == -SIGKILL) {
    return excused(excuse_named("out-of-memory-here"), what + ", most likely for that reason",
                   location);
  }
  if (status < 0 && !process.refused_call.empty()) {
    return excused(excuse_named("unsupported"), what + " after: " + process.refused_call, location);
  }
  const bool is_rank = process.left_early;
  Finding finding{is_rank ? "crash-on-some-cores" : (status < 0 ? "crash" : "exit-status"),
                  "abort",
                  Weight::kError,
                  what + waits_of_the_rest(evidence, process.cores),
                  "the script's last output, above, should say why",
                  std::move(location)};
  finding.after_guess = evidence.machine.context().guesses > 0;
  return finding;
}

}  // namespace

Findings find_crashes(const Evidence& evidence) {
  const Trace& trace = evidence.trace;
  const auto& signals = evidence.ending.fatal_signals;
  Findings findings = from_exceptions(evidence, false);
  if (!findings.empty()) return findings;
  // The launcher ends the other ranks after the first.
  if (!trace.departures.empty()) {
    const auto place = signals.find(trace.departures[0]);
    return {from_death(evidence, trace.processes.at(trace.departures[0]),
                       place == signals.end() ? Location{} : place->second)};
  }
  // A rank may also die before it has opened the TPU, which only the launcher sees.
  for (const auto& [pid, process] : trace.processes) {
    if (process.status == -SIGKILL && !trace.exceptions.empty())
      return {from_death(evidence, process, {})};
  }
  findings = from_exceptions(evidence, true);
  if (!findings.empty() || evidence.ending.status.value_or(0) == 0) return findings;

  rehearsal::Process script;
  script.status = evidence.ending.status;
  for (const auto& [pid, process] : trace.processes) {
    if (signals.contains(pid)) script.refused_call = process.refused_call;
  }
  return {from_death(evidence, script, signals.empty() ? Location{} : signals.begin()->second)};
}

}  // namespace tpuready::rules
