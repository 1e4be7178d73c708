#pragma once

#include <cstdint>
#include <string>

namespace tpuready::rehearsal {

// The user's own line; line 0 when there is none.
struct Location {
  std::string file;
  std::int64_t line = 0;

  explicit operator bool() const { return line > 0; }
  auto operator<=>(const Location&) const = default;  // NOLINT(modernize-use-nullptr)
};

}  // namespace tpuready::rehearsal
