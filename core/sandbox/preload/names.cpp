// Calls that make, move and remove names.
#include "overlay/names.h"

#include "preload/interpose.h"

namespace tpuready::sandbox {

INTERPOSE(int, mkdirat, (int directory, const char* name, mode_t mode)) {
  return call_at(Intent::kCreate, Follow::kNever, SYS_mkdirat, directory, name, mode);
}

INTERPOSE(int, mkdir, (const char* name, mode_t mode)) {
  return interposed_mkdirat(AT_FDCWD, name, mode);
}

INTERPOSE(int, mknodat, (int directory, const char* name, mode_t mode, dev_t device)) {
  return call_at(Intent::kCreate, Follow::kNever, SYS_mknodat, directory, name, mode, device);
}

INTERPOSE(int, mknod, (const char* name, mode_t mode, dev_t device)) {
  return interposed_mknodat(AT_FDCWD, name, mode, device);
}

INTERPOSE(int, __xmknodat, (int, int directory, const char* name, mode_t mode, dev_t* device)) {
  return interposed_mknodat(directory, name, mode, *device);
}

INTERPOSE(int, __xmknod, (int, const char* name, mode_t mode, dev_t* device)) {
  return interposed_mknod(name, mode, *device);
}

INTERPOSE(int, mkfifoat, (int directory, const char* name, mode_t mode)) {
  return interposed_mknodat(directory, name, mode | S_IFIFO, 0);
}

INTERPOSE(int, mkfifo, (const char* name, mode_t mode)) {
  return interposed_mkfifoat(AT_FDCWD, name, mode);
}

INTERPOSE(int, symlinkat, (const char* target, int directory, const char* name)) {
  return to_libc(Route(Intent::kCreate, directory, name, Follow::kNever).run([&](const char* path) {
    return kernel::call(SYS_symlinkat, target, directory, path);
  }));
}

INTERPOSE(int, symlink, (const char* target, const char* name)) {
  return interposed_symlinkat(target, AT_FDCWD, name);
}

INTERPOSE(int, linkat,
          (int from_directory, const char* from, int to_directory, const char* to, int flags)) {
  return to_libc(link_name(from_directory, from, to_directory, to, flags));
}

INTERPOSE(int, link, (const char* from, const char* to)) {
  return interposed_linkat(AT_FDCWD, from, AT_FDCWD, to, 0);
}

INTERPOSE(int, unlinkat, (int directory, const char* name, int flags)) {
  return to_libc(unlink_name(directory, name, flags));
}

INTERPOSE(int, unlink, (const char* name)) { return interposed_unlinkat(AT_FDCWD, name, 0); }

INTERPOSE(int, rmdir, (const char* name)) {
  return interposed_unlinkat(AT_FDCWD, name, AT_REMOVEDIR);
}

INTERPOSE(int, remove, (const char* name)) {
  const int result = unlink_name(AT_FDCWD, name, 0);
  return result == -EISDIR ? interposed_rmdir(name) : to_libc(result);
}

INTERPOSE(int, renameat2,
          (int from_directory, const char* from, int to_directory, const char* to,
           unsigned flags)) {
  return to_libc(rename_name(from_directory, from, to_directory, to, flags));
}

INTERPOSE(int, renameat, (int from_directory, const char* from, int to_directory, const char* to)) {
  return interposed_renameat2(from_directory, from, to_directory, to, 0);
}

INTERPOSE(int, rename, (const char* from, const char* to)) {
  return interposed_renameat(AT_FDCWD, from, AT_FDCWD, to);
}

}  // namespace tpuready::sandbox
