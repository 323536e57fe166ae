#ifndef WICK_PASSES_TRANSFORM_WEIGHT_KEYS_H_
#define WICK_PASSES_TRANSFORM_WEIGHT_KEYS_H_

#include <map>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/transform/sites.h"

namespace wick::transform {

// Tells which of a tied weight's keys a node means. It describes the program as
// it was when this was made.
class WeightKeys {
 public:
  explicit WeightKeys(const ir::Program& program);

  // The key nearest to the node's module, or the weight's name if it has none.
  std::string For(const std::string& weight, const ir::Node& user) const;
  std::string For(const WeightPath& path) const {
    return For(path.param->name(), *path.user);
  }
  // `key` under each path of its module.
  std::vector<std::string> Spellings(const std::string& key) const;
  bool Has(const std::string& weight) const { return keys_.contains(weight); }

 private:
  std::map<std::string, std::vector<std::string>> keys_;  // By weight.
  std::map<std::string, std::string> first_paths_;
};

// "a.b" for "a.b.weight".
std::string HolderOf(const std::string& key);

// The modules that patterns name, with all that is inside them.
class ModuleSelection {
 public:
  // With no patterns, it is the whole model.
  static absl::StatusOr<ModuleSelection> Of(
      const ir::Program& program, std::span<const std::string> patterns);

  // Whether one of the modules makes the node, or holds its weight.
  bool Holds(const Site& site, const WeightKeys& keys) const;

 private:
  bool Holds(std::string path) const;

  std::set<std::string> paths_;
};

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_WEIGHT_KEYS_H_
