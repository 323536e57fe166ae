#ifndef WICK_TOOLS_COMMAND_JSON_OUTPUT_H_
#define WICK_TOOLS_COMMAND_JSON_OUTPUT_H_

#include <iostream>

#include "nlohmann/json.hpp"

namespace wick::command {

using Json = nlohmann::ordered_json;

inline void PrintJson(const Json& json) {
  std::cout << json.dump(2, ' ', false, Json::error_handler_t::replace) << "\n";
}

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_JSON_OUTPUT_H_
