#ifndef WICK_PASSES_ANALYSIS_PLACES_H_
#define WICK_PASSES_ANALYSIS_PLACES_H_

#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/program.h"
#include "passes/analysis/report.h"

// Where in a program something happens: its method, modules and source line.
namespace wick::analysis {

// An empty name means the first method.
absl::StatusOr<const ir::Method*> FindMethod(const ir::Program& program,
                                             std::string_view name);

// The path of the module whose own code made the node.
std::string ModuleOf(const ir::Node& node);
// "net.py:12", or None.
Cell SourceOf(const ir::Node& node);
// "aten.add" for an operator, "prim.size", "if", "read" and so on.
std::string OperationOf(const ir::Node& node);

// Numbers a program's modules, parents first. The model itself is 0.
class ModuleIndex {
 public:
  explicit ModuleIndex(const ir::Program& program);

  int size() const { return static_cast<int>(paths_.size()); }
  const std::string& path(int module) const { return paths_[module]; }
  // Without its Python module; empty if the program does not say.
  const std::string& class_name(int module) const { return classes_[module]; }
  // -1 for an unknown path.
  int Find(std::string_view path) const;
  bool IsLeaf(int module) const;

  // The modules that a node's work counts for, in order: those whose calls it
  // is in, and containers between these. `outer` is the answer for the `call`
  // node that has led to its function.
  std::vector<int> Around(const ir::Node& node,
                          std::span<const int> outer = {}) const;

  // Those that `patterns` name, or else all, down to `depth` if it is not
  // negative.
  absl::StatusOr<std::vector<int>> Choose(std::span<const std::string> patterns,
                                          int depth) const;

 private:
  void Add(const std::string& path, std::string_view class_name);

  const ir::Program& program_;
  std::vector<std::string> paths_;
  std::vector<std::string> classes_;
  std::map<std::string, int, std::less<>> numbers_;
};

// For a repeated field of an options message.
template <typename Field>
auto VectorOf(const Field& field) {
  return std::vector(field.begin(), field.end());
}

}  // namespace wick::analysis

#endif  // WICK_PASSES_ANALYSIS_PLACES_H_
