#include "passes/manager/registry.h"

#include <utility>

#include "glog/logging.h"

namespace wick {
namespace {

template <typename Entry>
std::map<std::string, Entry>& Registry() {
  static auto& registry = *new std::map<std::string, Entry>();
  return registry;
}

template <typename Entry>
bool Register(std::string_view name, Entry entry) {
  const bool is_new = Registry<Entry>().emplace(name, std::move(entry)).second;
  CHECK(is_new) << "two passes or pipelines are named " << name;
  return true;
}

}  // namespace

const std::map<std::string, RegisteredPass>& RegisteredPasses() {
  return Registry<RegisteredPass>();
}

const std::map<std::string, std::string>& RegisteredPipelines() {
  return Registry<std::string>();
}

bool RegisterPipeline(std::string_view name, std::string_view text) {
  return Register(name, std::string(text));
}

bool RegisterPass(std::string_view name, RegisteredPass pass) {
  return Register(name, std::move(pass));
}

}  // namespace wick
