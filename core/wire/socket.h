#pragma once

#include <optional>
#include <string>

#include "base/file.h"

namespace tpuready::wire {

// The listener does not block; the client's end does.
Descriptor listen_at(const std::string& path);
Descriptor connect_to(const std::string& path);

// Gathers a socket's bytes into frames.
class Inbox {
 public:
  // Reads once, and calls `handle` on each frame that is then whole. False at the end of input.
  template <typename Handle>
  bool receive(int socket, Handle handle) {
    if (!read_more(socket)) return false;
    std::string_view rest = pending_;
    while (auto frame = next(rest)) handle(*frame);
    if (rest.size() < pending_.size()) pending_ = std::string(rest);
    if (pending_.empty()) pending_.shrink_to_fit();
    return true;
  }

 private:
  bool read_more(int socket);
  static std::optional<std::string_view> next(std::string_view& rest);

  std::string pending_;
};

}  // namespace tpuready::wire
