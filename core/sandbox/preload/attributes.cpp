// Modes, owners, times and extended attributes. Landlock guards none of these, and a descriptor
// that is open only for reading is enough to change them.
#include <sys/time.h>
#include <utime.h>

#include <array>

#include "overlay/upper.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

// Calls `change(path)` on the file behind `descriptor`, or on its copy if it is a real one.
template <typename Change>
int change_open_file(int descriptor, Change change) {
  const Path link = kernel::descriptor_link(descriptor);
  Path location;
  if (const int error = locate_descriptor(descriptor, location)) return to_libc(error);
  struct stat status {};
  if (const int error = kernel::call(SYS_fstat, descriptor, &status)) return to_libc(error);
  if (!location.view().starts_with('/') || status.st_nlink == 0) return change(link.c_str());
  const Entry entry(location.view());
  if (entry.exists()) return change(location.c_str());
  // Deleted since it was opened. If only by a whiteout, the real file must be left alone.
  return location.view().ends_with(" (deleted)") ? change(link.c_str()) : 0;
}

bool names_descriptor(const char* name, int flags) {
  return (flags & AT_EMPTY_PATH) != 0 && name != nullptr && name[0] == '\0';
}

// The two times of utimes(), as utimensat() takes them.
class Times {
 public:
  explicit Times(const timeval* times) {
    for (size_t i = 0; i < times_.size(); ++i) {
      times_[i] = times == nullptr ? timespec{0, UTIME_NOW}
                                   : timespec{times[i].tv_sec, times[i].tv_usec * 1000};
    }
  }
  const timespec* get() const { return times_.data(); }

 private:
  std::array<timespec, 2> times_{};
};

// A real directory that stays in place keeps its changed attributes on its mirror.
template <typename... Arguments>
long read_attributes(Follow follow, long number, const char* name, Arguments... arguments) {
  const Route route(Intent::kRead, AT_FDCWD, name, follow);
  return to_libc(route.run([&](const char* path) {
    const bool on_mirror = route.entry().adopted && route.entry().existence() == 0;
    return kernel::call(number, on_mirror ? write_location(route.entry()).c_str() : path,
                        arguments...);
  }));
}

}  // namespace

INTERPOSE(int, fchmodat, (int directory, const char* name, mode_t mode, int flags)) {
  const Route route(Intent::kChange, directory, name, follow_for(flags));
  return to_libc(route.run(
      [&](const char* path) { return from_libc(NEXT(fchmodat)(directory, path, mode, flags)); }));
}

INTERPOSE(int, chmod, (const char* name, mode_t mode)) {
  return interposed_fchmodat(AT_FDCWD, name, mode, 0);
}

INTERPOSE(int, lchmod, (const char* name, mode_t mode)) {
  return interposed_fchmodat(AT_FDCWD, name, mode, AT_SYMLINK_NOFOLLOW);
}

INTERPOSE(int, fchmod, (int descriptor, mode_t mode)) {
  return change_open_file(descriptor,
                          [&](const char* path) { return interposed_chmod(path, mode); });
}

INTERPOSE(int, chown, (const char* name, uid_t user, gid_t group)) {
  return call_at(Intent::kChange, Follow::kAlways, SYS_fchownat, AT_FDCWD, name, user, group, 0);
}

INTERPOSE(int, fchown, (int descriptor, uid_t user, gid_t group)) {
  return change_open_file(descriptor,
                          [&](const char* path) { return interposed_chown(path, user, group); });
}

INTERPOSE(int, fchownat, (int directory, const char* name, uid_t user, gid_t group, int flags)) {
  if (names_descriptor(name, flags)) return interposed_fchown(directory, user, group);
  return call_at(Intent::kChange, follow_for(flags), SYS_fchownat, directory, name, user, group,
                 flags);
}

INTERPOSE(int, lchown, (const char* name, uid_t user, gid_t group)) {
  return interposed_fchownat(AT_FDCWD, name, user, group, AT_SYMLINK_NOFOLLOW);
}

INTERPOSE(int, futimens, (int descriptor, const timespec* times)) {
  return change_open_file(descriptor, [&](const char* path) {
    return static_cast<int>(
        call_at(Intent::kChange, Follow::kAlways, SYS_utimensat, AT_FDCWD, path, times, 0));
  });
}

INTERPOSE(int, utimensat, (int directory, const char* name, const timespec* times, int flags)) {
  if (names_descriptor(name, flags)) return interposed_futimens(directory, times);
  return call_at(Intent::kChange, follow_for(flags), SYS_utimensat, directory, name, times, flags);
}

INTERPOSE(int, futimes, (int descriptor, const timeval* times)) {
  return interposed_futimens(descriptor, Times(times).get());
}

INTERPOSE(int, futimesat, (int directory, const char* name, const timeval* times)) {
  if (name == nullptr) return interposed_futimes(directory, times);
  return interposed_utimensat(directory, name, Times(times).get(), 0);
}

INTERPOSE(int, utimes, (const char* name, const timeval* times)) {
  return interposed_utimensat(AT_FDCWD, name, Times(times).get(), 0);
}

INTERPOSE(int, lutimes, (const char* name, const timeval* times)) {
  return interposed_utimensat(AT_FDCWD, name, Times(times).get(), AT_SYMLINK_NOFOLLOW);
}

INTERPOSE(int, utime, (const char* name, const utimbuf* times)) {
  if (times == nullptr) return interposed_utimes(name, nullptr);
  const std::array<timeval, 2> both = {timeval{times->actime, 0}, timeval{times->modtime, 0}};
  return interposed_utimes(name, both.data());
}

INTERPOSE(int, setxattr,
          (const char* name, const char* key, const void* value, size_t size, int flags)) {
  return call_by_path(Intent::kChange, Follow::kAlways, SYS_setxattr, name, key, value, size,
                      flags);
}

INTERPOSE(int, lsetxattr,
          (const char* name, const char* key, const void* value, size_t size, int flags)) {
  return call_by_path(Intent::kChange, Follow::kIfSlash, SYS_lsetxattr, name, key, value, size,
                      flags);
}

INTERPOSE(int, fsetxattr,
          (int descriptor, const char* key, const void* value, size_t size, int flags)) {
  return change_open_file(descriptor, [&](const char* path) {
    return interposed_setxattr(path, key, value, size, flags);
  });
}

INTERPOSE(int, removexattr, (const char* name, const char* key)) {
  return call_by_path(Intent::kChange, Follow::kAlways, SYS_removexattr, name, key);
}

INTERPOSE(int, lremovexattr, (const char* name, const char* key)) {
  return call_by_path(Intent::kChange, Follow::kIfSlash, SYS_lremovexattr, name, key);
}

INTERPOSE(int, fremovexattr, (int descriptor, const char* key)) {
  return change_open_file(descriptor,
                          [&](const char* path) { return interposed_removexattr(path, key); });
}

INTERPOSE(ssize_t, getxattr, (const char* name, const char* key, void* value, size_t capacity)) {
  return read_attributes(Follow::kAlways, SYS_getxattr, name, key, value, capacity);
}

INTERPOSE(ssize_t, lgetxattr, (const char* name, const char* key, void* value, size_t capacity)) {
  return read_attributes(Follow::kIfSlash, SYS_lgetxattr, name, key, value, capacity);
}

INTERPOSE(ssize_t, listxattr, (const char* name, char* keys, size_t capacity)) {
  return read_attributes(Follow::kAlways, SYS_listxattr, name, keys, capacity);
}

INTERPOSE(ssize_t, llistxattr, (const char* name, char* keys, size_t capacity)) {
  return read_attributes(Follow::kIfSlash, SYS_llistxattr, name, keys, capacity);
}

}  // namespace tpuready::sandbox
