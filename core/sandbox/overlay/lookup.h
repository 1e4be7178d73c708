// Resolves a path as the kernel would, but through both layers.
#pragma once

#include <sys/types.h>

#include <string_view>

#include "overlay/path.h"

namespace tpuready::sandbox {

// What to do when the last component is a symbolic link.
enum class Follow {
  kAlways,
  kIfSlash,  // as lstat does
  kNever,    // for calls that make or remove the name itself
};

enum class Layer { kNone, kReal, kUpper };

struct Entry {
  // Resolves `name` against the open `directory`, or AT_FDCWD.
  Entry(int directory, const char* name, Follow follow);
  // Resolves a Path that is already absolute, without following its last component.
  explicit Entry(std::string_view absolute);

  bool exists() const { return layer != Layer::kNone; }
  bool is_directory() const;
  // -errno if the entry is unreachable or missing.
  int existence() const;

  // Whether the kernel finds this entry at `path`. A real directory stays in place when files are
  // written into it, so that its inode number and open descriptors remain valid.
  bool is_in_place() const;
  // Whether a directory may have contents in the upper layer.
  bool is_merged() const;

  Path path;  // as the script knows it, absolute and free of links
  Path real;  // the real file that shows through at `path`, if has_real
  int error = 0;
  mode_t type = 0;
  Layer layer = Layer::kReal;

  bool has_real = true;
  bool passes = false;           // changes go to the real disk
  bool contents_pass = false;    // and so do changes inside this directory
  bool adopted = false;          // an upper directory with an origin link, and its own attributes
  bool below_upper = false;      // marks are no guide here: an ancestor may have been renamed
  bool diverted = false;         // the kernel would resolve the caller's own path differently
  bool kernel_link = false;      // a link in /proc that only the kernel can follow
  bool wants_directory = false;  // the caller's path ends in a slash
  int trailing_dots = 0;         // 1 or 2 if the caller's path ends in "." or ".."
};

// Asks the kernel where the open `descriptor`, or AT_FDCWD, is. Returns 0 or -errno.
int locate_descriptor(int descriptor, Path& location);

// Whether a whiteout hides the real `name` in the script's `directory`.
bool is_deleted(std::string_view directory, std::string_view name);

}  // namespace tpuready::sandbox
