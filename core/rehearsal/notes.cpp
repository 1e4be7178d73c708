#include "rehearsal/notes.h"

#include <algorithm>
#include <unordered_map>

#include "rehearsal/json.h"

namespace tpuready::rehearsal {
namespace {

// The last full batch, and the partial one.
constexpr std::int64_t kTailBatches = 2;

struct Event {
  Trace& trace;
  const Sender& sender;
  const Json& json;
  Dims cores;  // The one whose thread sent it, or else all of its process's.
  bool after_guess;
  std::int64_t answer = 0;

  Location location() const { return json.value("location", Location{}); }

  template <typename Change>
  void on_each_core(Change change) const {
    for (const std::int64_t core : cores) change(trace.cores[core]);
  }
};

void collective(Event& event) {
  Site site{event.location(), std::nullopt};
  if (!event.json.at("pass").is_null()) site.pass = event.json["pass"].get<PassKey>();
  const auto count = event.json.at("count").get<std::size_t>();
  event.on_each_core([&](CoreTrace& core) {
    core.traced.insert(core.traced.end(), count, site);
    core.calls[site.location] += count;
  });
}

void pass_length(Event& event) {
  const auto key = event.json.at("pass").get<PassKey>();
  event.on_each_core([&](CoreTrace& core) { core.passes[key].batches = event.json.at("batches"); });
  event.trace.newest_pass = key;
}

void pass_begin(Event& event) {
  pass_length(event);
  const auto key = event.json.at("pass").get<PassKey>();
  event.on_each_core([&](CoreTrace& core) { core.passes[key].began_at = core.seconds; });
}

void pass_end(Event& event) {
  pass_length(event);
  const auto key = event.json.at("pass").get<PassKey>();
  event.on_each_core([&](CoreTrace& core) {
    Pass& pass = core.passes[key];
    pass.seconds = core.seconds - pass.began_at;
  });
  event.trace.validated |= event.json.at("validated").get<bool>();
}

// The first core to ask settles it for all.
void skip(Event& event) {
  const auto key = event.json.at("pass").get<PassKey>();
  const std::int64_t batches = event.json.at("batches"), done = event.json.at("done");
  std::int64_t fewest = batches;
  for (const CoreTrace& core : event.trace.cores) {
    const auto found = core.passes.find(key);
    if (found != core.passes.end() && found->second.batches >= 0) {
      fewest = std::min(fewest, found->second.batches);
    }
  }
  fewest = std::min(fewest, event.json.at("until").get<std::int64_t>() + kTailBatches);
  const auto planned = batches_to_skip(fewest, done, event.json.at("period"));
  const std::int64_t count = event.trace.skip_plans.try_emplace({key, done}, planned).first->second;
  event.answer = std::min(count, batches - done);
  event.trace.skipped_batches += event.answer;
  event.on_each_core([&](CoreTrace& core) {
    core.seconds += (core.seconds - core.passes[key].began_at) / done * event.answer;
  });
}

void prefetch(Event& event) {
  const std::int64_t loader = event.json.at("loader");
  const Bytes bytes = event.json.at("bytes");
  event.on_each_core([&](CoreTrace& core) {
    core.prefetched[loader] = bytes;
    if (bytes == 0) core.prefetched.erase(loader);
  });
}

void exception(Event& event) {
  const Json& json = event.json;
  const std::string& refused_call = event.trace.processes[event.sender.pid].refused_call;
  event.trace.exceptions.push_back({event.cores, json.at("types"), json.at("message"),
                                    json.at("traceback"), event.location(), json.at("is_echo"),
                                    json.at("tests_magnitude"), event.after_guess,
                                    !refused_call.empty(), json.value("opened_at", Location{})});
}

void obstacle(Event& event) {
  const Json& json = event.json;
  if (!event.trace.obstacle)
    event.trace.obstacle = {json.at("code"), json.at("message"), json.at("fix")};
}

void finding(Event& event) {
  static const std::unordered_map<std::string, Weight> kWeights = {
      {"error", Weight::kError}, {"doubt", Weight::kDoubt}, {"warning", Weight::kWarning}};
  const Json& json = event.json;
  const Remark remark{{json.at("code"), json.at("kind"), kWeights.at(json.at("weight")),
                       json.at("message"), json.at("fix"), event.location()},
                      event.cores.empty() ? -1 : event.cores[0]};
  Remark& kept = event.trace.remarks.try_emplace({remark.finding.code, event.location()}, remark)
                     .first->second;
  if (remark.core < kept.core) kept = remark;
}

const std::unordered_map<std::string, void (*)(Event&)> kHandlers = {
    {"collective", collective},
    {"exception", exception},
    {"exit",
     [](Event& event) {
       event.trace.processes[event.json.at("pid")].status = event.json.at("status");
     }},
    {"finding", finding},
    {"finish",
     [](Event& event) {
       event.on_each_core([](CoreTrace& core) { core.life = Life::kFinished; });
     }},
    {"framework",
     [](Event& event) {
       event.trace.frameworks[event.json.at("name")] = event.json.at("version");
     }},
    {"obstacle", obstacle},
    {"pass-begin", pass_begin},
    {"pass-end", pass_end},
    {"prefetch", prefetch},
    {"skip", skip},
    {"start",
     [](Event& event) { event.on_each_core([](CoreTrace& core) { core.in_rank = true; }); }},
    {"step",
     [](Event& event) {
       event.on_each_core([](CoreTrace& core) { core.traced.clear(); });
       if (!event.trace.first_device_work) event.trace.first_device_work = event.location();
     }},
};

}  // namespace

std::int64_t batches_to_skip(std::int64_t fewest, std::int64_t done, std::int64_t period) {
  return period < 1 ? 0 : std::max<std::int64_t>(fewest - done - kTailBatches, 0) / period * period;
}

std::int64_t take_note(Trace& trace, const Sender& sender, std::string_view text,
                       bool after_guess) {
  const Json json = Json::parse(text);
  Event event{trace, sender, json, {}, after_guess};
  const Json device = json.value("device", Json());
  for (const auto& [id, core] : sender.cores) {
    if (device.is_null() || device == id) event.cores.push_back(core);
  }
  if (const Location location = event.location()) {
    event.on_each_core([&](CoreTrace& core) { core.last_seen = location; });
  }
  kHandlers.at(json.at("event"))(event);
  return event.answer;
}

}  // namespace tpuready::rehearsal
