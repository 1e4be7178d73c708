// System calls that go round the preloaded library. Like the overlay's own functions, they return
// -errno on failure and leave errno alone.
#pragma once

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdint>
#include <string_view>

#include "overlay/path.h"

namespace tpuready::sandbox::kernel {

// The kernel ignores the upper half of a descriptor argument. This value there tells the keeper's
// seccomp filter that the overlay has routed the call already.
constexpr uint32_t kRoutedTag = 0x74707572;

constexpr uint64_t routed(int directory) {
  return uint64_t{kRoutedTag} << 32 | static_cast<uint32_t>(directory);
}

template <typename... Arguments>
long call(long number, Arguments... arguments) {
  const int saved = errno;
  long result = ::syscall(number, arguments...);
  if (result == -1) result = -errno;
  errno = saved;
  return result;
}

inline int open(const char* path, int flags, mode_t mode = 0) {
  return call(SYS_openat, AT_FDCWD, path, flags | O_CLOEXEC, mode);
}

inline int lstat(const Path& path, struct stat& status) {
  return call(SYS_newfstatat, AT_FDCWD, path.c_str(), &status, AT_SYMLINK_NOFOLLOW);
}

inline int access(const Path& path, int mode) {
  return call(SYS_faccessat, AT_FDCWD, path.c_str(), mode);
}

inline int readlink(const Path& link, Path& target) {
  return target.fill([&](char* buffer, size_t capacity) {
    return call(SYS_readlinkat, AT_FDCWD, link.c_str(), buffer, capacity);
  });
}

inline int mkdir(const Path& path, mode_t mode) {
  return call(SYS_mkdirat, AT_FDCWD, path.c_str(), mode);
}

inline int unlink(const Path& path, int flags = 0) {
  return call(SYS_unlinkat, routed(AT_FDCWD), path.c_str(), flags);
}

inline int rename(const Path& from, const Path& to, unsigned flags = 0) {
  return call(SYS_renameat2, routed(AT_FDCWD), from.c_str(), AT_FDCWD, to.c_str(), flags);
}

inline int link(const Path& from, const Path& to, int flags = 0) {
  return call(SYS_linkat, routed(AT_FDCWD), from.c_str(), AT_FDCWD, to.c_str(), flags);
}

inline int symlink(const Path& target, const Path& link) {
  return call(SYS_symlinkat, target.c_str(), AT_FDCWD, link.c_str());
}

// Owns the result of a call that opens something.
class Descriptor {
 public:
  explicit Descriptor(int result) : result_(result) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (result_ >= 0) call(SYS_close, result_);
  }

  int get() const { return result_; }
  int error() const { return result_ < 0 ? result_ : 0; }

 private:
  int result_;
};

inline Path descriptor_link(int descriptor) {
  Path link("/proc/self/fd/");
  link.append_number(descriptor);
  return link;
}

inline bool is_dots(std::string_view name) { return name == "." || name == ".."; }

// Calls `visit(const dirent64&)` on each entry of a directory, and stops at the first error.
template <typename Visit>
int for_each_entry(const Path& directory, Visit visit) {
  const Descriptor stream(open(directory.c_str(), O_RDONLY | O_DIRECTORY));
  if (stream.error()) return stream.error();
  // The slack lets the last record be read as a whole dirent64.
  alignas(dirent64) std::array<char, 4096 + sizeof(dirent64)> records;
  for (;;) {
    const long size = call(SYS_getdents64, stream.get(), records.data(), 4096);
    if (size <= 0) return size;
    for (long offset = 0; offset < size;) {
      const auto& entry = *reinterpret_cast<const dirent64*>(records.data() + offset);
      if (const int error = visit(entry)) return error;
      offset += entry.d_reclen;
    }
  }
}

}  // namespace tpuready::sandbox::kernel
