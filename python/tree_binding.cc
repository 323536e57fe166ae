#include <algorithm>

#include "ir/tree_forms.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/trees.h"

namespace wick::python {
namespace {

std::vector<py::object> ToObjects(const std::vector<c10::IValue>& leaves) {
  std::vector<py::object> objects;
  objects.reserve(leaves.size());
  for (const c10::IValue& leaf : leaves) objects.push_back(LeafToPython(leaf));
  return objects;
}

// The path and the class of the first part that could not be looked into.
std::optional<std::pair<std::string, std::string>> FindOpaque(
    const ir::Tree& tree, const std::string& path) {
  if (tree.kind == ir::Tree::Kind::kOpaque)
    return std::pair(path, tree.class_name);
  for (size_t i = 0; i < tree.children.size(); ++i) {
    if (auto found = FindOpaque(
            tree.children[i],
            ir::JoinPath(ir::HasChanges(tree) ? "" : path, tree.StepTo(i))))
      return found;
  }
  return std::nullopt;
}

// Appends the path of each container that has a number, and the container.
void ListContainers(const ir::Tree& tree, const std::string& path,
                    const std::vector<py::object>& containers,
                    py::list& found) {
  const auto* number = tree.constant.As<int64_t>();
  if (tree.is_container() && number != nullptr)
    found.append(py::make_tuple(path, containers[*number]));
  for (size_t i = 0; i < tree.children.size() && !ir::IsRepeated(tree); ++i) {
    ListContainers(tree.children[i], ir::JoinPath(path, tree.StepTo(i)),
                   containers, found);
  }
}

// Reverses the keys of each dict, or rotates them by one. Returns, for each
// leaf in its new order, its old index.
std::vector<int> Reorder(ir::Tree& tree, bool rotate, int& next_leaf) {
  if (tree.kind == ir::Tree::Kind::kLeaf) return {next_leaf++};
  std::vector<std::vector<int>> parts;
  parts.reserve(tree.children.size());
  for (ir::Tree& child : tree.children)
    parts.push_back(Reorder(child, rotate, next_leaf));
  auto permute = [&](auto& items) {
    if (tree.kind != ir::Tree::Kind::kDict || items.empty()) return;
    if (rotate) {
      std::ranges::rotate(items, items.begin() + 1);
    } else {
      std::ranges::reverse(items);
    }
  };
  permute(tree.keys);
  permute(tree.children);
  permute(parts);
  std::vector<int> order;
  for (const std::vector<int>& part : parts)
    order.insert(order.end(), part.begin(), part.end());
  return order;
}

}  // namespace

void BindTree(py::module_& module) {
  py::class_<ir::Tree>(module, "Tree")
      .def("__eq__",
           [](const ir::Tree& a, const ir::Tree& b) { return a == b; })
      .def("__str__", &ir::Tree::ToString)
      .def("find_opaque", FindOpaque)
      .def("paths",
           [](const ir::Tree& tree, const std::string& root) {
             std::vector<std::string> paths;
             tree.AppendLeafPaths(root, paths);
             return paths;
           })
      .def("reordered",
           [](ir::Tree tree, bool rotate) {
             int next_leaf = 0;
             std::vector<int> order = Reorder(tree, rotate, next_leaf);
             return std::pair(std::move(tree), std::move(order));
           })
      .def("unflatten",
           [](const ir::Tree& tree, const std::vector<py::object>& leaves,
              py::handle classes) { return Unflatten(tree, leaves, classes); });
  module.def("flatten", [](py::handle object, bool numbers_are_leaves,
                           const py::dict& classes) {
    std::vector<c10::IValue> leaves;
    ir::Tree tree =
        Flatten(object, leaves, {numbers_are_leaves, classes.ptr(), true});
    return std::pair(std::move(tree), ToObjects(leaves));
  });
  module.def("is_plain_class", IsPlainClass);
  module.def("containers_in", [](py::handle object, const std::string& root) {
    std::vector<c10::IValue> leaves;
    std::vector<py::object> containers;
    py::list found;
    ListContainers(Flatten(object, leaves,
                           {.opens_objects = true, .containers = &containers}),
                   root, containers, found);
    return found;
  });
  module.def(
      "flatten_keywords", [](const py::dict& keywords, const py::set& constants,
                             const py::dict& classes) {
        std::vector<c10::IValue> leaves;
        ir::Tree tree = ir::Tree::Of(ir::Tree::Kind::kDict);
        for (auto [name, value] : keywords) {
          tree.keys.emplace_back(name.cast<std::string>());
          tree.children.push_back(Flatten(
              value, leaves, {!constants.contains(name), classes.ptr(), true}));
        }
        return std::pair(std::move(tree), ToObjects(leaves));
      });
}

}  // namespace wick::python
