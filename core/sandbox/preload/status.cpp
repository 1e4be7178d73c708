// Calls that look at a file without opening it.
#include <sys/statvfs.h>

#include <cstring>

#include "overlay/scratch.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

statx_timestamp to_statx_time(const timespec& time) {
  statx_timestamp result{};
  result.tv_sec = time.tv_sec;
  result.tv_nsec = time.tv_nsec;
  return result;
}

}  // namespace

INTERPOSE(int, fstatat, (int directory, const char* name, struct stat* status, int flags)) {
  const Route route(Intent::kRead, directory, name, follow_for(flags));
  const long result = route.run([&](const char* path) {
    return kernel::call(SYS_newfstatat, directory, path, status, flags);
  });
  // Python's importer, for one, trusts a directory's mtime to say whether it has new files.
  if (struct stat mirror{}; result == 0 && route.mirror_status(mirror)) {
    status->st_mtim = mirror.st_mtim;
    if (route.entry().adopted) {
      status->st_atim = mirror.st_atim;
      status->st_mode = mirror.st_mode;
      status->st_uid = mirror.st_uid;
      status->st_gid = mirror.st_gid;
    }
  }
  return to_libc(result);
}
INTERPOSE_ALIAS(fstatat, fstatat64);

INTERPOSE(int, statx,
          (int directory, const char* name, int flags, unsigned mask, struct statx* status)) {
  const Route route(Intent::kRead, directory, name, follow_for(flags));
  const long result = route.run([&](const char* path) {
    return kernel::call(SYS_statx, directory, path, flags, mask, status);
  });
  if (struct stat mirror{}; result == 0 && route.mirror_status(mirror)) {
    status->stx_mtime = to_statx_time(mirror.st_mtim);
    if (route.entry().adopted) {
      status->stx_atime = to_statx_time(mirror.st_atim);
      status->stx_mode = mirror.st_mode;
      status->stx_uid = mirror.st_uid;
      status->stx_gid = mirror.st_gid;
    }
  }
  return to_libc(result);
}

INTERPOSE(int, stat, (const char* name, struct stat* status)) {
  return interposed_fstatat(AT_FDCWD, name, status, 0);
}
INTERPOSE_ALIAS(stat, stat64);

INTERPOSE(int, lstat, (const char* name, struct stat* status)) {
  return interposed_fstatat(AT_FDCWD, name, status, AT_SYMLINK_NOFOLLOW);
}
INTERPOSE_ALIAS(lstat, lstat64);

// What binaries built before glibc 2.33 call, which is most wheels.
INTERPOSE(int, __fxstatat, (int, int directory, const char* name, struct stat* status, int flags)) {
  return interposed_fstatat(directory, name, status, flags);
}
INTERPOSE_ALIAS(__fxstatat, __fxstatat64);

INTERPOSE(int, __xstat, (int, const char* name, struct stat* status)) {
  return interposed_stat(name, status);
}
INTERPOSE_ALIAS(__xstat, __xstat64);

INTERPOSE(int, __lxstat, (int, const char* name, struct stat* status)) {
  return interposed_lstat(name, status);
}
INTERPOSE_ALIAS(__lxstat, __lxstat64);

INTERPOSE(int, faccessat, (int directory, const char* name, int mode, int flags)) {
  const Route route(Intent::kRead, directory, name, follow_for(flags));
  return to_libc(route.run([&](const char* path) {
    const Path mirror = scratch().upper(route.entry().path.view());
    const bool has_own_mode = route.entry().adopted && route.entry().existence() == 0;
    return from_libc(NEXT(faccessat)(directory, has_own_mode ? mirror.c_str() : path, mode, flags));
  }));
}

INTERPOSE(int, access, (const char* name, int mode)) {
  return interposed_faccessat(AT_FDCWD, name, mode, 0);
}

INTERPOSE(int, euidaccess, (const char* name, int mode)) {
  return interposed_faccessat(AT_FDCWD, name, mode, AT_EACCESS);
}
INTERPOSE_ALIAS(euidaccess, eaccess);

INTERPOSE(ssize_t, readlinkat, (int directory, const char* name, char* buffer, size_t capacity)) {
  if (capacity == 0) return to_libc(-EINVAL);
  const Route route(Intent::kRead, directory, name, Follow::kIfSlash);
  Path target;
  const int error = target.fill([&](char* text, size_t room) {
    return route.run([&](const char* path) {
      return kernel::call(SYS_readlinkat, directory, path, text, room);
    });
  });
  if (error) return to_libc(error);
  scratch().to_script_path(target);  // /proc/self/cwd and its kin
  return static_cast<ssize_t>(std::string_view(target.c_str()).copy(buffer, capacity));
}
INTERPOSE_ALIAS(readlinkat, __readlinkat_chk);

INTERPOSE(ssize_t, readlink, (const char* name, char* buffer, size_t capacity)) {
  return interposed_readlinkat(AT_FDCWD, name, buffer, capacity);
}
INTERPOSE_ALIAS(readlink, __readlink_chk);

INTERPOSE(int, statfs, (const char* name, void* space)) {
  return call_by_path(Intent::kRead, Follow::kAlways, SYS_statfs, name, space);
}
INTERPOSE_ALIAS(statfs, statfs64);

INTERPOSE(int, statvfs, (const char* name, struct statvfs* space)) {
  const Route route(Intent::kRead, AT_FDCWD, name, Follow::kAlways);
  return route.error() ? to_libc(route.error()) : NEXT(statvfs)(route.path(), space);
}
INTERPOSE_ALIAS(statvfs, statvfs64);

INTERPOSE(long, pathconf, (const char* name, int setting)) {
  const Route route(Intent::kRead, AT_FDCWD, name, Follow::kAlways);
  return route.error() ? to_libc(route.error()) : NEXT(pathconf)(route.path(), setting);
}

INTERPOSE(int, inotify_add_watch, (int watcher, const char* name, uint32_t mask)) {
  return to_libc(Route(Intent::kRead, AT_FDCWD, name, Follow::kAlways).run([&](const char* path) {
    return kernel::call(SYS_inotify_add_watch, watcher, path, mask);
  }));
}

}  // namespace tpuready::sandbox
