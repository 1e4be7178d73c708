// The steps that every change to the upper layer is made of. Each returns 0 or -errno.
#pragma once

#include <string_view>

#include "overlay/lookup.h"

namespace tpuready::sandbox {

enum class Content { kKeep, kDiscard };

// Where the entry's file is, or will be once it is copied up or made.
Path write_location(const Entry& entry);

// Where the file that the script sees at a non-directory entry is now.
Path file_location(const Entry& entry);

// Gives a directory that the script sees, and its ancestors, a counterpart in the upper layer.
int mirror_directory(std::string_view directory);

// Checks that the entry's directory may be changed, and readies it for a change to this name.
int prepare_parent(const Entry& entry);

// Makes an existing entry changeable at write_location(). A directory's contents are not copied.
int copy_up(const Entry& entry, Content content = Content::kKeep);

// Copies a file of any type but directory, so that `to` appears whole or not at all.
int copy_file(const Path& from, const Path& to, Content content, bool replace);

// Hides the real file beneath the entry, if there is one. Needs prepare_parent().
int hide_real(const Entry& entry);

// Removes the reserved entries from an upper directory.
int remove_reserved(const Path& upper_directory);

}  // namespace tpuready::sandbox
