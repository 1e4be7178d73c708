#pragma once

#include <fmt/format.h>

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>

namespace tpuready {

enum class Fault : std::uint8_t {
  kUnreadableProgram,  // Malformed HLO, or past the parser's limits.
  kUnsupported,        // Sound on a TPU, but beyond the virtual one.
  kMachine,            // The checking machine ran out of disk, memory or descriptors.
  kMisuse,             // A TPU would refuse it too.
  kInternal,
};

class Error : public std::runtime_error {
 public:
  Error(Fault fault, const std::string& message) : std::runtime_error(message), fault_(fault) {}
  Fault fault() const { return fault_; }

 private:
  Fault fault_;
};

template <typename... Args>
[[noreturn]] void fail(Fault fault, fmt::format_string<Args...> format, Args&&... args) {
  throw Error(fault, fmt::format(format, std::forward<Args>(args)...));
}

// For the rules that a well-formed program obeys.
inline void require(bool holds, const char* rule) {
  if (!holds) throw Error(Fault::kUnreadableProgram, rule);
}

}  // namespace tpuready
