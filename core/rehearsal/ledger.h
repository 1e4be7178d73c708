// The buffers in each core's HBM, and the fullest that a core has been under each program.
#pragma once

#include <map>
#include <optional>

#include "cost/estimate.h"
#include "rehearsal/location.h"

namespace tpuready::rehearsal {

using cost::Bytes;

// A buffer's line in the ledger, which it keeps for as long as it lives.
struct Entry {
  std::int64_t core = -1;  // Negative once it is off the books.
  hlo::ShapePtr shape;
  cost::Role role = cost::Role::kOther;
  bool is_unused = true;
};

using Stock = std::map<std::pair<Hash, cost::Role>, cost::Holding>;

// The moment at which a program's launch met the most other buffers.
struct Crowding {
  std::int64_t core = 0;
  Bytes resident = 0;    // As it started.
  Bytes prefetched = 0;  // The part of that which a loader would have uploaded ahead.
  Bytes beside = 0;      // The part that the compiler knows nothing of.
  Stock stock;           // With its results.
};

// Where a program is kept as the framework gave it.
struct Source {
  std::string format, code_file, options_file, libtpu_flags;
};

struct ProgramCost {
  cost::Estimate estimate;
  std::optional<Crowding> crowding = {};
  double seconds = 0;  // Over all its launches and cores.
  std::optional<Source> source = {};
  std::optional<Bytes> compiled =
      {};                      // libtpu's figure for its arguments, results and temporaries.
  Location first_caller = {};  // The line that had it compiled.

  // The HBM in use at its peak. Only for a program that has run.
  cost::Span peak(const cost::Hardware& hardware) const;
};

class Ledger {
 public:
  explicit Ledger(const cost::Hardware& hardware = {})
      : hardware_(hardware), cores_(hardware.cores) {}

  // Estimates it, unless an equal one has been.
  ProgramCost& cost_of(const device::ProgramPtr& program);

  Entry upload(std::int64_t core, hlo::ShapePtr shape);
  Entry copy(const Entry& source, std::int64_t core);
  void release(Entry& entry);

  // Gives the entries of the results.
  std::vector<Entry> launch(std::int64_t core, ProgramCost& program,
                            const std::vector<Entry*>& arguments, Bytes prefetched);

  const cost::Hardware& hardware() const { return hardware_; }
  std::map<Hash, ProgramCost>& programs() { return programs_; }
  const std::map<Hash, ProgramCost>& programs() const { return programs_; }

  // Equal for runs whose programs hold arrays of the same shapes.
  Hash shapes_digest() const { return shapes_digest_; }

  Bytes in_use(std::int64_t core) const { return cores_.at(core).bytes; }
  const Stock& stock(std::int64_t core) const { return cores_.at(core).stock; }
  Bytes most_used(std::int64_t core) const { return cores_.at(core).most; }

  // The same as a program's, for uploads that no launch met.
  const Crowding& fullest_upload() const { return fullest_upload_; }

 private:
  struct Core {
    Stock stock;
    Bytes bytes = 0, most = 0;
  };

  Entry admit(Entry entry);
  void count(const Entry& entry, std::int64_t change);

  cost::Hardware hardware_;
  std::vector<Core> cores_;
  std::map<Hash, ProgramCost> programs_;
  Crowding fullest_upload_;
  std::set<Hash> shapes_;
  Hash shapes_digest_ = 0;
};

}  // namespace tpuready::rehearsal
