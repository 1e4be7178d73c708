#pragma once

#include <dirent.h>

#include <cstdint>
#include <string>
#include <vector>

#include "overlay/lookup.h"

namespace tpuready::sandbox {

struct Listed {
  std::string name;
  uint64_t inode;
  unsigned char type;
};

// Fills `listing` with what the script sees in `directory`, "." and ".." included, sorted by name.
// Returns 0 or -errno. Unlike the rest of the overlay this allocates, as opendir does.
int list_directory(const Entry& directory, std::vector<Listed>& listing);

}  // namespace tpuready::sandbox
