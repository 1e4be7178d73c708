#pragma once

#include <nlohmann/json.hpp>

#include "rehearsal/trace.h"

namespace tpuready::rehearsal {

using Json = nlohmann::json;

inline void from_json(const Json& json, Location& location) {
  location = json.is_null() ? Location{} : Location{json.at("file"), json.at("line")};
}

inline void to_json(Json& json, const Location& location) {
  json = location ? Json{{"file", location.file}, {"line", location.line}} : Json();
}

inline void from_json(const Json& json, PassKey& key) {
  key = {json.at("loop").get<Location>(), json.at("round")};
}

// Text from the script need not be valid UTF-8.
inline std::string dump(const Json& json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

}  // namespace tpuready::rehearsal
