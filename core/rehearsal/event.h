#pragma once

#include "rehearsal/json.h"
#include "rehearsal/notes.h"

namespace tpuready::rehearsal {

// A note from the hooks, with all that its handler may need.
struct Event {
  Trace& trace;
  const Programs& programs;
  Sender& sender;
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

// For the events that tell how the script trains, and not where its cores stand.
void note_habit(Event& event);

}  // namespace tpuready::rehearsal
