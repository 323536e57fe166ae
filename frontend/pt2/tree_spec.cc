#include "frontend/pt2/tree_spec.h"

#include <algorithm>
#include <utility>

#include "frontend/pt2/schema.h"

namespace wick::pt2 {
namespace {

using ir::Tree;
using Kind = Tree::Kind;

ir::Operand ToKey(const Json& key) {
  if (key.is_string()) return ToString(key);
  if (key.is_boolean()) return key.get<bool>();
  if (key.is_number_float()) return key.get<double>();
  if (key.is_number()) return ToInt(key);
  if (key.is_null()) return {};
  throw Unsupported(
      "a dict among its arguments or results has a key that is no string or "
      "number; use such keys, and export again");
}

bool IsListOf(const Json& json, size_t count, bool (Json::*is)() const) {
  return json.is_array() && json.size() == count &&
         std::all_of(json.begin(), json.end(),
                     [&](const Json& item) { return (item.*is)(); });
}

// A class that was registered with pytree. Only the shape of its context tells
// what it is like.
void DescribeClass(const Json& context, Tree& tree) {
  if (IsListOf(context, 2, &Json::is_array) &&
      context[0].size() == tree.children.size()) {
    tree.kind = Kind::kObject;
    tree.keys = ToVector(context[0], ToKey);
    for (const Json& unset : context[1]) {
      tree.keys.push_back(ToKey(unset));
      tree.children.push_back(Tree::Constant({}));
    }
  } else if (IsListOf(context, tree.children.size(), &Json::is_string)) {
    tree.kind = Kind::kDict;
    tree.keys = ToVector(context, ToKey);
  }
}

Tree Decode(const Json& spec, const Json* named_tuples, int depth) {
  CheckDepth(depth);
  if (spec.at("type").is_null()) return {};
  const std::string& type = ToString(spec.at("type"));
  Tree tree = Tree::Of(Kind::kTuple);
  tree.children = ToVector(spec.at("children_spec"), [&](const Json& child) {
    return Decode(child, named_tuples, depth + 1);
  });
  const Json& raw = spec.at("context");
  const Json parsed =
      raw.is_string() ? Json::parse(ToString(raw), nullptr, false) : Json();
  const Json& context = raw.is_string() ? parsed : raw;
  if (type == "builtins.list" || type.ends_with(".immutable_list") ||
      type == "collections.deque") {
    tree.kind = Kind::kList;
  } else if (type == "builtins.dict" || type.ends_with(".immutable_dict") ||
             type == "collections.OrderedDict" ||
             type == "collections.defaultdict") {
    tree.kind = Kind::kDict;
    tree.keys = ToVector(
        context.is_object() ? context.at("dict_context") : context, ToKey);
    if (type.starts_with("collections.")) tree.class_name = ToClassName(type);
  } else if (type == "collections.namedtuple") {
    tree.class_name = ToClassName(ToString(raw));
    if (named_tuples != nullptr && named_tuples->contains(ToString(raw))) {
      tree.keys =
          ToVector(named_tuples->at(ToString(raw)).at("field_names"), ToKey);
    }
  } else if (type != "builtins.tuple") {
    tree.class_name = ToClassName(type);
    DescribeClass(context, tree);
  }
  Expect(tree.keys.size() == tree.children.size() ||
             (tree.keys.empty() && tree.kind != Kind::kDict),
         "a container has not as many keys as items");
  // The exported graph, too, takes a dict's items by their keys.
  tree.any_order = tree.kind == Kind::kDict;
  return tree;
}

}  // namespace

Tree DecodeTreeSpec(const std::string& text, const Json* named_tuples) {
  const Json spec = Json::parse(text);
  if (ToInt(spec.at(0)) != 1) {
    throw Unsupported(
        "it describes its arguments in a newer way; upgrade wick");
  }
  return Decode(spec.at(1), named_tuples, 0);
}

}  // namespace wick::pt2
