// XLA's compact spellings of replica groups, written out as lists.
#pragma once

#include <vector>

#include "hlo/proto.h"

namespace tpuready::hlo {

inline constexpr std::int64_t kMaxDevices = 1024;

std::vector<Dims> read_listed_groups(Proto proto);
std::vector<Dims> read_iota_groups(Proto proto);
std::vector<Dims> read_mesh_groups(Proto proto);

}  // namespace tpuready::hlo
