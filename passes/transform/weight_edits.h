#ifndef WICK_PASSES_TRANSFORM_WEIGHT_EDITS_H_
#define WICK_PASSES_TRANSFORM_WEIGHT_EDITS_H_

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/transform/weight_keys.h"
#include "passes/transform/weight_paths.h"

namespace wick::transform {

// Adds, replaces and drops weights, and keeps the `state_dict` keys true.
class WeightEdits {
 public:
  // Until Finish, nothing else may add or remove a key.
  explicit WeightEdits(ir::Program& program);

  const WeightKeys& keys() const { return keys_; }

  // Returns the new weight's name, which may change in Finish.
  std::string Add(const std::string& name, ir::Weight weight);
  // Gives a weight the key `key`, with a suffix if that is taken.
  void AddKey(const std::string& weight, const std::string& key,
              ir::WeightKey::Kind kind);
  // Drops the weight and its keys in Finish, unless a node still reads it. It
  // gives up `key` at once.
  void Retire(const std::string& weight, const std::string& key = "");

  // Has the path's user read other numbers, through `kept_parts`. `compute` is
  // called once for each weight and `recipe`.
  absl::Status Replace(
      const WeightPath& path, const std::string& recipe,
      const std::function<absl::StatusOr<ir::Weight>()>& compute,
      const std::vector<ir::Node*>& kept_parts = {});

  // A key follows its module to the new numbers, so a tie ends where its users
  // part. Numbers that no key can follow get a key that ends in `suffix`.
  void Finish(std::string_view suffix);

 private:
  struct Variant {
    std::string recipe;
    std::string name;
    std::set<std::string> keys;  // Those that its users mean.
  };
  using Uses = std::map<std::string, std::vector<ir::Node*>>;

  void IndexKey(size_t place);
  void HandOnKeys(const std::string& weight,
                  const std::vector<Variant>& variants, const Uses& uses,
                  std::string_view suffix);
  void DropRetired(const Uses& uses);
  void NameAfterKeys(const Uses& uses);

  ir::Program& program_;
  WeightKeys keys_;
  std::set<std::string> taken_keys_;
  // By weight, where its keys are in the program. A retired key stays there,
  // without a weight, until Finish.
  std::map<std::string, std::set<size_t>> key_places_;
  std::map<std::string, std::vector<Variant>> variants_;  // By the old weight.
  std::set<std::string> added_;
  std::set<std::string> retired_;
};

// Equal for paths on which `parts` do the same.
std::string RecipeOf(const std::vector<ir::Node*>& parts);

}  // namespace wick::transform

#endif  // WICK_PASSES_TRANSFORM_WEIGHT_EDITS_H_
