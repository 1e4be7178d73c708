// Chooses the path to give the kernel in place of the script's, and readies the upper layer for
// what the call will do there.
#pragma once

#include <sys/stat.h>

#include "overlay/lookup.h"

namespace tpuready::sandbox {

enum class Intent {
  kRead,    // looks at an existing entry
  kChange,  // changes the attributes of an existing entry
  kCreate,  // makes a new name, and fails if it is taken
};

class Route {
 public:
  Route(Intent intent, int directory, const char* name, Follow follow);
  // For open() with these flags.
  Route(int directory, const char* name, int open_flags);
  Route(const Route&) = delete;
  Route& operator=(const Route&) = delete;

  // -errno if the call must fail without reaching the kernel.
  int error() const { return error_; }
  // Valid with the caller's directory descriptor. It is the caller's own pointer wherever the
  // overlay makes no difference.
  const char* path() const { return path_; }
  const Entry& entry() const { return entry_; }

  // Returns `call(path())`, a result or -errno, unless the route has failed.
  template <typename Call>
  long run(Call call) const {
    return error_ != 0 ? error_ : noted(call(path_));
  }

  // For a real directory that the script has changed: gets the status of its mirror, which has
  // the times, and for an adopted one the mode and owner, that the script should see.
  bool mirror_status(struct stat& status) const;

 private:
  int read();
  int change(bool truncates);
  int create();
  int open(int flags);
  int use(const Path& location);
  long noted(long result) const;

  Entry entry_;
  Path location_;
  const char* path_;
  bool writes_ = false;
  int error_;
};

}  // namespace tpuready::sandbox
