// Lists the operators of a .wick file, with how often each stands in it.

#include <iostream>
#include <map>
#include <string>

#include "ir/file.h"

int main(int argc, char** argv) {
  const auto program = wick::ir::Load(argc == 2 ? argv[1] : "model.wick");
  if (!program.ok()) {
    std::cerr << "error: " << program.status().message() << "\n";
    return 1;
  }
  std::map<std::string, int> counts;
  for (const auto& function : program->functions) {
    for (const auto* node : wick::ir::CollectPreOrder(function->body())) {
      if (node->kind() == wick::ir::NodeKind::kOperator) ++counts[node->name()];
    }
  }
  for (const auto& [name, count] : counts)
    std::cout << name << " " << count << "\n";
}
