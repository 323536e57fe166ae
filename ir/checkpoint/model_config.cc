#include "ir/checkpoint/model_config.h"

#include <map>
#include <set>
#include <tuple>
#include <vector>

#include "absl/strings/str_cat.h"
#include "nlohmann/json.hpp"

namespace wick::ir {
namespace {

using Json = nlohmann::json;

constexpr const char* kQuantization = "quantization_config";
constexpr const char* kMethod = "compressed-tensors";
constexpr const char* kLayout = "pack-quantized";

Json QuantizationConfig(const Program& program,
                        std::span<const QuantizedWeight> packed) {
  // By bits, size of a group (0 for a whole row) and symmetry.
  std::map<std::tuple<int, int64_t, bool>, std::vector<std::string>> schemes;
  std::set<std::string> paths;
  for (const QuantizedWeight& each : packed) {
    const int64_t size = each.groups == 1 ? 0 : each.columns / each.groups;
    schemes[{each.bits, size, !each.zero_point}].push_back(each.module);
    paths.insert(each.module);
  }
  Json groups = Json::object();
  for (const auto& [scheme, modules] : schemes) {
    const auto& [bits, size, is_symmetric] = scheme;
    const Json weights = {{"type", "int"},
                          {"num_bits", bits},
                          {"symmetric", is_symmetric},
                          {"strategy", size == 0 ? "channel" : "group"},
                          {"group_size", size == 0 ? Json() : Json(size)},
                          {"dynamic", false}};
    const std::string name = absl::StrCat("group_", groups.size());
    groups[name] = {{"targets", schemes.size() == 1 ? Json::array({"Linear"})
                                                    : Json(modules)},
                    {"format", kLayout},
                    {"weights", weights}};
  }
  Json ignored = Json::array();
  for (const ModuleInfo& module : program.modules) {
    // The loader goes by the name of a class, whoever has defined it.
    const bool is_target =
        IsLinearLayer(module) || module.class_name.ends_with(":Linear");
    if (is_target && !paths.contains(module.path))
      ignored.push_back(module.path);
  }
  return {{"quant_method", kMethod},
          {"format", kLayout},
          {"quantization_status", "compressed"},
          {"config_groups", groups},
          {"ignore", ignored}};
}

}  // namespace

absl::StatusOr<std::string> ConfigFor(std::string_view config,
                                      const Program& program,
                                      std::span<const QuantizedWeight> packed) {
  try {
    Json whole = Json::parse(config);
    whole.get_ref<Json::object_t&>().erase(kQuantization);
    if (!packed.empty())
      whole[kQuantization] = QuantizationConfig(program, packed);
    return whole.dump(2) + "\n";
  } catch (const Json::exception& error) {
    return absl::InvalidArgumentError(
        absl::StrCat("the config is no JSON object: ", error.what()));
  }
}

}  // namespace wick::ir
