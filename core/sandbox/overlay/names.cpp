#include "overlay/names.h"

#include <algorithm>
#include <cstdio>
#include <memory>
#include <new>
#include <vector>

#include "overlay/kernel.h"
#include "overlay/listing.h"
#include "overlay/route.h"
#include "overlay/scratch.h"
#include "overlay/upper.h"

namespace tpuready::sandbox {
namespace {

int check_empty(const Entry& directory) {
  std::vector<Listed> listing;
  if (const int error = list_directory(directory, listing)) return error;
  const auto is_dots = [](const Listed& item) { return kernel::is_dots(item.name); };
  return std::all_of(listing.begin(), listing.end(), is_dots) ? 0 : -ENOTEMPTY;
}

int remove_file(const Entry& entry) {
  if (entry.is_directory()) return -EISDIR;
  if (const int error = prepare_parent(entry)) return error;
  if (const int error = hide_real(entry)) return error;
  if (entry.layer == Layer::kReal && !entry.passes) return 0;
  const Path location = write_location(entry);
  if (S_ISREG(entry.type) &&
      (!entry.passes || is_within(location.view(), scratch().root().view()))) {
    scratch().note_free_space(location);
  }
  return kernel::unlink(location);
}

int remove_directory(const Entry& entry) {
  if (entry.trailing_dots != 0) return entry.trailing_dots == 1 ? -EINVAL : -ENOTEMPTY;
  if (!entry.is_directory()) return -ENOTDIR;
  if (entry.path.view().empty() || entry.path.view() == kSharedMemory) return -EBUSY;
  if (entry.passes) return kernel::unlink(entry.path, AT_REMOVEDIR);
  if (const int error = check_empty(entry)) return error;
  if (const int error = prepare_parent(entry)) return error;
  if (const int error = hide_real(entry)) return error;
  const Path upper = write_location(entry);
  if (const int error = remove_reserved(upper)) return error == -ENOENT ? 0 : error;
  return kernel::unlink(upper, AT_REMOVEDIR);
}

// Copies all that a directory shows into the upper layer and cuts its ties to the real disk, so
// that it can leave the overlay. Entries are on the heap because trees are deep.
int detach_tree(const Entry& directory) {
  std::vector<Listed> listing;
  if (const int error = list_directory(directory, listing)) return error;
  if (const int error = copy_up(directory)) return error;
  for (const Listed& item : listing) {
    if (kernel::is_dots(item.name)) continue;
    const auto child = std::make_unique<Entry>(Path(directory.path).join(item.name).view());
    if (const int error = child->existence()) return error;
    if (const int error = child->is_directory() ? detach_tree(*child) : copy_up(*child)) {
      return error;
    }
  }
  if (const int error = hide_real(directory)) return error;
  return remove_reserved(write_location(directory));
}

int move_directory(const Entry& from, const Entry& to) try {
  if (const int error = to.passes && !from.passes ? detach_tree(from) : copy_up(from)) return error;
  if (to.exists() && !to.passes) {
    if (const int error = remove_directory(to)) return error;
  }
  if (const int error = hide_real(from)) return error;
  return kernel::rename(write_location(from), write_location(to));
} catch (const std::bad_alloc&) {
  return -ENOMEM;
}

int move_file(const Entry& from, const Entry& to, unsigned flags) {
  if (const int error = copy_up(from)) return error;
  if (const int error = hide_real(from)) return error;
  const Path source = write_location(from);
  const int result = kernel::rename(source, write_location(to), flags);
  if (result != -EXDEV || from.passes == to.passes) return result;
  // Scratch and a download cache may be on different disks where the real paths are not.
  if (const int error = copy_file(source, write_location(to), Content::kKeep, true)) return error;
  return kernel::unlink(source);
}

bool is_same_file(const Entry& first, const Entry& second) {
  if (first.path.view() == second.path.view()) return true;
  struct stat one {};
  struct stat other {};
  return !first.is_directory() && kernel::lstat(file_location(first), one) == 0 &&
         kernel::lstat(file_location(second), other) == 0 && one.st_ino == other.st_ino &&
         one.st_dev == other.st_dev;
}

// The kernel's own checks, in its order.
int check_rename(const Entry& from, const Entry& to, unsigned flags) {
  if (from.error != 0 && !from.exists()) return from.error;
  if (to.error != 0 && !to.exists()) return to.error;
  if (from.trailing_dots != 0 || to.trailing_dots != 0) return -EBUSY;
  if (!from.exists()) return -ENOENT;
  if (to.exists() && (flags & RENAME_NOREPLACE) != 0) return -EEXIST;
  if (!from.is_directory() && (from.wants_directory || to.wants_directory)) return -ENOTDIR;
  if (from.path.view() == to.path.view()) return 0;
  if (is_within(to.path.view(), from.path.view())) return -EINVAL;
  if (is_within(from.path.view(), to.path.view())) return -ENOTEMPTY;
  if (!to.exists() || from.is_directory() == to.is_directory()) return 0;
  return from.is_directory() ? -ENOTDIR : -EISDIR;
}

}  // namespace

int unlink_name(int directory, const char* name, int flags) {
  if ((flags & ~AT_REMOVEDIR) != 0) return -EINVAL;
  const Entry entry(directory, name, Follow::kNever);
  if (const int error = entry.existence()) return error;
  return flags == AT_REMOVEDIR ? remove_directory(entry) : remove_file(entry);
}

int rename_name(int from_directory, const char* from, int to_directory, const char* to,
                unsigned flags) {
  const Entry source(from_directory, from, Follow::kNever);
  const Entry target(to_directory, to, Follow::kNever);
  if (source.passes && target.passes && source.error == 0 && target.error == 0 && flags != 0) {
    return kernel::rename(source.path, target.path, flags);
  }
  // Callers expect this of file systems that cannot exchange two names.
  if ((flags & ~RENAME_NOREPLACE) != 0) return -EINVAL;
  if (const int error = check_rename(source, target, flags)) return error;
  if (target.exists() && is_same_file(source, target)) return 0;
  if (const int error = prepare_parent(source)) return error;
  if (const int error = prepare_parent(target)) return error;
  return source.is_directory() ? move_directory(source, target) : move_file(source, target, flags);
}

int link_name(int from_directory, const char* from, int to_directory, const char* to, int flags) {
  const bool by_descriptor = (flags & AT_EMPTY_PATH) != 0 && from != nullptr && from[0] == '\0';
  const bool follows = by_descriptor || (flags & AT_SYMLINK_FOLLOW) != 0;
  const Entry source(from_directory,
                     by_descriptor ? kernel::descriptor_link(from_directory).c_str() : from,
                     follows ? Follow::kAlways : Follow::kIfSlash);
  if (const int error = source.existence()) return error;
  const Route target(Intent::kCreate, to_directory, to, Follow::kNever);
  return target.run([&](const char* path) {
    if (target.entry().wants_directory) return -ENOENT;
    if (source.is_directory()) return -EPERM;
    // A link to the real file would let writes reach it.
    if (const int error = copy_up(source)) return error;
    const Path location = write_location(source);
    const int result =
        kernel::link(location, Path(path), source.kernel_link ? AT_SYMLINK_FOLLOW : 0);
    if (result != -EXDEV || source.kernel_link || source.passes == target.entry().passes) {
      return result;
    }
    return copy_file(location, Path(path), Content::kKeep, false);
  });
}

}  // namespace tpuready::sandbox
