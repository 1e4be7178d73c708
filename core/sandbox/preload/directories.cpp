// Directory streams. The DIR is always libc's own; one that spans both layers has a merged
// listing beside it, which readdir serves instead.
#include <glob.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <new>
#include <vector>

#include "overlay/listing.h"
#include "preload/interpose.h"

namespace tpuready::sandbox {
namespace {

struct Merged {
  std::vector<Listed> listing;
  size_t position = 0;
  dirent64 current{};
};

// Indexed by descriptor, up to the kernel's default ceiling, so that it needs no lock. Only the
// pages in use take memory.
std::array<std::atomic<Merged*>, size_t{1} << 20> merged_streams;

std::atomic<Merged*>& slot_of(DIR* stream) {
  return merged_streams[static_cast<size_t>(dirfd(stream)) % merged_streams.size()];
}

// Gives the stream a fresh merged listing if its directory needs one, and none otherwise.
int merge(DIR* stream, const Entry& directory) {
  std::unique_ptr<Merged> merged;
  if (directory.exists() && directory.is_merged()) {
    merged.reset(new (std::nothrow) Merged);
    if (!merged) return -ENOMEM;
    if (const int error = list_directory(directory, merged->listing)) return error;
  }
  delete slot_of(stream).exchange(merged.release());
  return 0;
}

DIR* merged_or_closed(DIR* stream, const Entry& directory) {
  if (stream == nullptr) return nullptr;
  const int error = merge(stream, directory);
  if (error == 0) return stream;
  closedir(stream);
  return fail_with(error);
}

using Filter = int (*)(const dirent64*);
using Order = int (*)(const dirent64**, const dirent64**);

// Gathers copies of the entries that pass the filter, in memory that the caller frees.
int gather(DIR* stream, Filter filter, dirent64**& found) {
  int count = 0;
  found = nullptr;
  while (const dirent64* item = readdir64(stream)) {
    if (filter != nullptr && filter(item) == 0) continue;
    void* grown = reallocarray(found, count + 1, sizeof(void*));
    if (grown != nullptr) found = static_cast<dirent64**>(grown);
    void* copy = grown != nullptr ? malloc(item->d_reclen) : nullptr;
    if (copy == nullptr) {
      std::for_each(found, found + count, free);
      free(found);
      return -ENOMEM;
    }
    found[count++] = static_cast<dirent64*>(memcpy(copy, item, item->d_reclen));
  }
  return count;
}

}  // namespace

INTERPOSE(DIR*, opendir, (const char* name)) {
  const Route route(Intent::kRead, AT_FDCWD, name, Follow::kAlways);
  if (route.error()) return fail_with(route.error());
  return merged_or_closed(NEXT(opendir)(route.path()), route.entry());
}

INTERPOSE(DIR*, fdopendir, (int descriptor)) {
  return merged_or_closed(NEXT(fdopendir)(descriptor), Entry(descriptor, ".", Follow::kAlways));
}

INTERPOSE(int, closedir, (DIR * stream)) {
  if (stream != nullptr) delete slot_of(stream).exchange(nullptr);
  return NEXT(closedir)(stream);
}

INTERPOSE(dirent64*, readdir, (DIR * stream)) {
  Merged* merged = slot_of(stream);
  if (merged == nullptr) return NEXT(readdir)(stream);
  if (merged->position >= merged->listing.size()) return nullptr;
  const Listed& item = merged->listing[merged->position++];
  dirent64& current = merged->current;
  current.d_ino = item.inode;
  current.d_off = static_cast<off64_t>(merged->position);
  current.d_reclen = sizeof(current);
  current.d_type = item.type;
  current.d_name[item.name.copy(current.d_name, NAME_MAX)] = '\0';
  return &current;
}
INTERPOSE_ALIAS(readdir, readdir64);

INTERPOSE(int, readdir_r, (DIR * stream, dirent64* storage, dirent64** result)) {
  if (slot_of(stream) == nullptr) return NEXT(readdir_r)(stream, storage, result);
  const dirent64* item = interposed_readdir(stream);
  if (item != nullptr) memcpy(storage, item, offsetof(dirent64, d_name) + strlen(item->d_name) + 1);
  *result = item != nullptr ? storage : nullptr;
  return 0;
}
INTERPOSE_ALIAS(readdir_r, readdir64_r);

INTERPOSE(void, rewinddir, (DIR * stream)) {
  NEXT(rewinddir)(stream);
  merge(stream, Entry(dirfd(stream), ".", Follow::kAlways));
}

INTERPOSE(long, telldir, (DIR * stream)) {
  const Merged* merged = slot_of(stream);
  return merged != nullptr ? static_cast<long>(merged->position) : NEXT(telldir)(stream);
}

INTERPOSE(void, seekdir, (DIR * stream, long position)) {
  if (Merged* merged = slot_of(stream)) {
    merged->position = position;
  } else {
    NEXT(seekdir)(stream, position);
  }
}

INTERPOSE(int, scandirat,
          (int directory, const char* name, dirent64*** found, Filter filter, Order order)) {
  const int descriptor = open_routed(directory, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC, 0);
  if (descriptor < 0) return to_libc(descriptor);
  DIR* stream = interposed_fdopendir(descriptor);
  if (stream == nullptr) return -1;
  const int count = gather(stream, filter, *found);
  interposed_closedir(stream);
  if (order != nullptr && count > 0) {
    std::stable_sort(*found, *found + count,
                     [&](const dirent64* a, const dirent64* b) { return order(&a, &b) < 0; });
  }
  return to_libc(count);
}
INTERPOSE_ALIAS(scandirat, scandirat64);

INTERPOSE(int, scandir, (const char* name, dirent64*** found, Filter filter, Order order)) {
  return interposed_scandirat(AT_FDCWD, name, found, filter, order);
}
INTERPOSE_ALIAS(scandir, scandir64);

INTERPOSE(int, glob,
          (const char* pattern, int flags, int (*on_error)(const char*, int), glob64_t* found)) {
  if ((flags & GLOB_ALTDIRFUNC) == 0) {
    found->gl_opendir = [](const char* name) -> void* { return interposed_opendir(name); };
    found->gl_readdir = [](void* stream) { return interposed_readdir(static_cast<DIR*>(stream)); };
    found->gl_closedir = [](void* stream) { interposed_closedir(static_cast<DIR*>(stream)); };
    found->gl_stat = [](const char* name, struct stat64* status) {
      return fstatat64(AT_FDCWD, name, status, 0);
    };
    found->gl_lstat = [](const char* name, struct stat64* status) {
      return fstatat64(AT_FDCWD, name, status, AT_SYMLINK_NOFOLLOW);
    };
  }
  return NEXT(glob)(pattern, flags | GLOB_ALTDIRFUNC, on_error, found);
}
INTERPOSE_ALIAS(glob, glob64);

}  // namespace tpuready::sandbox
