// A frame is a 64-bit length and a message's fields in order.
#pragma once

#include <cstring>
#include <optional>

#include "wire/messages.h"

namespace tpuready::wire {

template <typename T>
concept Text = std::is_same_v<T, std::string> || std::is_same_v<T, std::string_view>;

template <typename T>
void encode(std::string& out, T& value) {
  if constexpr (std::is_scalar_v<T>) {
    out.append(reinterpret_cast<const char*>(&value), sizeof value);
  } else if constexpr (std::is_same_v<T, Request>) {
    std::size_t index = value.index();
    encode(out, index);
    std::visit([&](auto& message) { encode(out, message); }, value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... fields) { (encode(out, fields), ...); }, value.fields());
  } else {
    std::size_t size = value.size();
    encode(out, size);
    if constexpr (Text<T>) {
      out.append(value);
    } else {
      for (auto& element : value) encode(out, element);
    }
  }
}

inline std::string_view take(std::string_view& in, std::size_t size) {
  if (size > in.size()) fail(Fault::kInternal, "a message from the plugin is cut short");
  const std::string_view taken = in.substr(0, size);
  in.remove_prefix(size);
  return taken;
}

template <std::size_t kIndex = 0>
Request blank_request(std::size_t index) {
  if constexpr (kIndex == std::variant_size_v<Request>) {
    fail(Fault::kInternal, "a message from the plugin has no known type");
  } else {
    return index == kIndex ? Request(std::in_place_index<kIndex>)
                           : blank_request<kIndex + 1>(index);
  }
}

// String views in the result point into `in`.
template <typename T>
T decode(std::string_view& in) {
  T value{};
  const auto fill = [&]<typename Field>(Field& field) { field = decode<Field>(in); };
  if constexpr (std::is_scalar_v<T>) {
    std::memcpy(&value, take(in, sizeof value).data(), sizeof value);
  } else if constexpr (std::is_same_v<T, Request>) {
    value = blank_request(decode<std::size_t>(in));
    std::visit(fill, value);
  } else if constexpr (requires { value.fields(); }) {
    std::apply([&](auto&... fields) { (fill(fields), ...); }, value.fields());
  } else if constexpr (Text<T>) {
    const auto size = decode<std::size_t>(in);
    value = take(in, size);
  } else {
    for (auto size = decode<std::size_t>(in); size > 0; --size) fill(value.emplace_back());
  }
  return value;
}

template <typename T>
void append_frame(std::string& out, T message) {
  const std::size_t start = out.size();
  out.append(sizeof(std::size_t), '\0');
  encode(out, message);
  const std::size_t size = out.size() - start - sizeof size;
  std::memcpy(&out[start], &size, sizeof size);
}

// Takes a frame off the front of `in`, if a whole one is there.
inline std::optional<std::string_view> next_frame(std::string_view& in) {
  std::string_view rest = in;
  if (rest.size() < sizeof(std::size_t)) return std::nullopt;
  const auto size = decode<std::size_t>(rest);
  if (rest.size() < size) return std::nullopt;
  in = rest.substr(size);
  return rest.substr(0, size);
}

}  // namespace tpuready::wire
