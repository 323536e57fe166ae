#ifndef WICK_FRONTEND_PT2_JSON_FIELDS_H_
#define WICK_FRONTEND_PT2_JSON_FIELDS_H_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <type_traits>
#include <vector>

#include "nlohmann/json.hpp"

// Strict access to JSON. Like the library beneath, it throws, and the functions
// of schema.h turn that into a status.
namespace wick::pt2 {

using Json = nlohmann::json;

// For what is well-formed, but more than wick takes.
class Unsupported : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void Expect(bool holds, const std::string& what) {
  if (!holds) throw std::runtime_error(what);
}

// Keeps the recursion on graphs, lists and trees well within the IR's limit.
inline void CheckDepth(int depth) {
  constexpr int kMaxDepth = 64;
  if (depth > kMaxDepth) throw Unsupported("its parts nest too deep");
}

inline bool FitsInt(const Json& json) {
  return json.is_number_integer() &&
         (!json.is_number_unsigned() || json.get<uint64_t>() <= INT64_MAX);
}

inline int64_t ToInt(const Json& json) {
  Expect(FitsInt(json), "a number is no integer of 64 bits");
  return json.get<int64_t>();
}

inline const std::string& ToString(const Json& json) {
  return json.get_ref<const std::string&>();
}

// Null if the field is missing or null.
inline const Json* OptionalField(const Json& object, const char* name) {
  const auto found = object.find(name);
  return found == object.end() || found->is_null() ? nullptr : &*found;
}

template <typename Convert>
auto ToVector(const Json& array, Convert convert) {
  std::vector<std::decay_t<decltype(convert(array))>> items;
  items.reserve(array.size());
  for (const Json& item : array.get_ref<const Json::array_t&>()) {
    items.push_back(convert(item));
  }
  return items;
}

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_JSON_FIELDS_H_
