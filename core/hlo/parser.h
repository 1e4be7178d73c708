#pragma once

#include <string_view>

#include "hlo/module.h"

namespace tpuready::hlo {

inline constexpr std::size_t kMaxProgramBytes = std::size_t{2} << 30;  // Protobuf's own limit.
inline constexpr std::size_t kMaxInstructions = 8'000'000;
inline constexpr int kMaxCallDepth = 256;

// Reads a serialized HloModuleProto. Throws Error(kUnreadableProgram), and nothing else, on
// malformed input. What it returns is well linked; whether each op's shapes fit its attributes
// is checked by the op, where it is computed.
Module parse_module(std::string_view bytes);

}  // namespace tpuready::hlo
