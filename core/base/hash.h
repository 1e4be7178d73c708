#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace tpuready {

using Hash = std::uint64_t;

Hash hash_bytes(std::span<const std::byte> bytes);

inline Hash hash_text(std::string_view text) { return hash_bytes(std::as_bytes(std::span(text))); }

// Order matters: mix(a, b) differs from mix(b, a).
constexpr Hash mix(Hash seed, std::uint64_t word) {
  Hash hash = (seed * 0x9e3779b97f4a7c15ULL + 0x632be59bd9b4e019ULL) ^ word;
  hash = (hash ^ (hash >> 30)) * 0xbf58476d1ce4e5b9ULL;
  hash = (hash ^ (hash >> 27)) * 0x94d049bb133111ebULL;
  return hash ^ (hash >> 31);
}

}  // namespace tpuready
