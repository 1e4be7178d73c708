// The library is preloaded through a link in the scratch folder, so its own path is all the
// configuration that a child process has to inherit.
#include <cstdio>
#include <cstring>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

constexpr int kCannotRun = 126;

struct Attached {
  Attached() {
    Dl_info library{};
    const bool found = dladdr(reinterpret_cast<void*>(&scratch), &library) != 0;
    const int error = found ? folder.attach(Path(library.dli_fname).parent()) : -ENOENT;
    if (error == 0) return;
    // Going on would mean writing to the real disk.
    dprintf(STDERR_FILENO, "tpuready: cannot open the rehearsal's scratch folder: %s\n",
            strerror(-error));
    _exit(kCannotRun);
  }

  Scratch folder;
};

// Other libraries' constructors may get there first; this one makes sure that threads and forks
// find the work done.
[[gnu::constructor]] void attach_early() { scratch(); }

}  // namespace

const Scratch& scratch() {
  static const Attached attached;
  return attached.folder;
}

}  // namespace tpuready::sandbox
