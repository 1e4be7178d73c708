// What every replacement of a libc function needs.
#pragma once

#include <dlfcn.h>
#include <fcntl.h>

#include <cerrno>

#include "overlay/kernel.h"
#include "overlay/route.h"

// Defines the exported libc symbol `name`. The C++ name differs, so that the definition need not
// match whichever inline wrappers and attributes this glibc's headers give the function.
// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are types and parameter lists.
#define INTERPOSE(result, name, parameters)                                                     \
  extern "C" [[gnu::visibility("default")]] result interposed_##name parameters __asm__(#name); \
  result interposed_##name parameters

// Exports the replacement of `name` as `symbol` too.
#define INTERPOSE_ALIAS(name, symbol) __asm__(".globl " #symbol "\n.set " #symbol ", " #name)

// libc's own `name`, or that of the next preloaded library.
#define NEXT(name) \
  ::tpuready::sandbox::next_function<decltype(interposed_##name), &interposed_##name>(#name)
// NOLINTEND(bugprone-macro-parentheses)

namespace tpuready::sandbox {

// No static guard here: a fork while another thread holds one would leave it locked.
template <typename Function, Function* Replacement>
Function* next_function(const char* name) {
  static void* found = nullptr;
  void* function = __atomic_load_n(&found, __ATOMIC_RELAXED);
  if (function == nullptr) {
    function = dlsym(RTLD_NEXT, name);
    __atomic_store_n(&found, function, __ATOMIC_RELAXED);
  }
  return reinterpret_cast<Function*>(function);
}

// Turns a result or -errno into libc's convention.
inline long to_libc(long result) {
  if (result >= 0) return result;
  errno = static_cast<int>(-result);
  return -1;
}

// And back.
inline long from_libc(long result) { return result < 0 ? -errno : result; }

// For functions that fail with a null pointer.
inline std::nullptr_t fail_with(int error) {
  errno = -error;
  return nullptr;
}

inline Follow follow_for(int at_flags) {
  return (at_flags & AT_SYMLINK_NOFOLLOW) != 0 ? Follow::kIfSlash : Follow::kAlways;
}

// Makes the system call `number(path, arguments...)` with the routed path.
template <typename... Arguments>
long call_by_path(Intent intent, Follow follow, long number, const char* name,
                  Arguments... arguments) {
  return to_libc(Route(intent, AT_FDCWD, name, follow).run([&](const char* path) {
    return kernel::call(number, path, arguments...);
  }));
}

// Makes the system call `number(directory, path, arguments...)` with the routed path.
template <typename... Arguments>
long call_at(Intent intent, Follow follow, long number, int directory, const char* name,
             Arguments... arguments) {
  return to_libc(Route(intent, directory, name, follow).run([&](const char* path) {
    return kernel::call(number, directory, path, arguments...);
  }));
}

// openat through the overlay. Returns the descriptor or -errno.
int open_routed(int directory, const char* name, int flags, mode_t mode);

}  // namespace tpuready::sandbox
