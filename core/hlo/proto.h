// Typed access to protobuf fields. protozero only asserts on a field's wire type, so it is
// checked here.
#pragma once

#include <cstdint>
#include <protozero/pbf_reader.hpp>
#include <string_view>

#include "base/error.h"
#include "base/strided.h"

namespace tpuready::hlo {

class Proto {
 public:
  explicit Proto(std::string_view bytes) : reader_(bytes.data(), bytes.size()) {}

  // Moves to the next field, past this one if it was not read.
  bool next() {
    if (unread_) reader_.skip();
    unread_ = reader_.next();
    return unread_;
  }

  std::uint32_t field() const { return reader_.tag(); }

  std::int64_t integer() {
    take(protozero::pbf_wire_type::varint);
    return reader_.get_int64();
  }

  bool flag() { return integer() != 0; }

  std::string_view bytes() {
    take(protozero::pbf_wire_type::length_delimited);
    const auto view = reader_.get_view();
    return {view.data(), view.size()};
  }

  Proto message() { return Proto(bytes()); }

  // A repeated integer field, packed or not.
  void append_to(Dims& list) {
    if (reader_.wire_type() == protozero::pbf_wire_type::varint) {
      list.push_back(integer());
      return;
    }
    const std::string_view packed = bytes();
    const char* end = packed.data() + packed.size();
    for (const char* at = packed.data(); at != end;) {
      list.push_back(static_cast<std::int64_t>(protozero::decode_varint(&at, end)));
    }
  }

  // The encoded value of this field, whatever its type, without consuming it.
  std::string_view peek() const {
    protozero::pbf_reader after = reader_;
    after.skip();
    return {reader_.data().data(), reader_.length() - after.length()};
  }

 private:
  void take(protozero::pbf_wire_type type) {
    require(reader_.wire_type() == type, "a field has the wrong wire type");
    unread_ = false;
  }

  protozero::pbf_reader reader_;
  bool unread_ = false;
};

// Reads a message whose fields 1, 2, … are the given integers or integer lists.
template <typename... Fields>
void read_fields(Proto proto, Fields&... fields) {
  const auto read = [&]<typename Field>(Field& field) {
    if constexpr (std::is_same_v<Field, Dims>) {
      proto.append_to(field);
    } else {
      field = proto.integer();
    }
  };
  while (proto.next()) {
    std::uint32_t number = 0;
    ((++number == proto.field() ? read(fields) : void()), ...);
  }
}

}  // namespace tpuready::hlo
