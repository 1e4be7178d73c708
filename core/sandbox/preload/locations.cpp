// The working directory, and calls that return a path. The script is told its own paths, never
// those in scratch.
#include <cstdlib>
#include <cstring>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

// Copies into the caller's buffer, or into a new one if there is none.
char* hand_over(const Path& path, char* buffer, size_t capacity) {
  const size_t needed = strlen(path.c_str()) + 1;
  if (buffer == nullptr && capacity == 0) capacity = needed;
  if (capacity < needed) return fail_with(capacity == 0 ? -EINVAL : -ERANGE);
  if (buffer == nullptr) buffer = static_cast<char*>(malloc(capacity));
  if (buffer != nullptr) memcpy(buffer, path.c_str(), needed);
  return buffer;
}

}  // namespace

INTERPOSE(int, chdir, (const char* name)) {
  return call_by_path(Intent::kRead, Follow::kAlways, SYS_chdir, name);
}

INTERPOSE(char*, getcwd, (char* buffer, size_t capacity)) {
  Path directory;
  if (const int error = locate_descriptor(AT_FDCWD, directory)) return fail_with(error);
  scratch().to_script_path(directory);
  return hand_over(directory, buffer, capacity);
}
INTERPOSE_ALIAS(getcwd, __getcwd_chk);

INTERPOSE(char*, get_current_dir_name, ()) { return interposed_getcwd(nullptr, 0); }

INTERPOSE(char*, realpath, (const char* name, char* buffer)) {
  if (name == nullptr) return fail_with(-EINVAL);
  const Entry entry(AT_FDCWD, name, Follow::kAlways);
  if (const int error = entry.existence()) return fail_with(error);
  return hand_over(entry.path, buffer, buffer == nullptr ? 0 : PATH_MAX);
}
INTERPOSE_ALIAS(realpath, __realpath_chk);

INTERPOSE(char*, canonicalize_file_name, (const char* name)) {
  return interposed_realpath(name, nullptr);
}

}  // namespace tpuready::sandbox
