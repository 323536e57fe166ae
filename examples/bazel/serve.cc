// Calls a model on one row: the numbers after the file's name.
//
//   serve model.wick 0.5 -1 2

#include <cstdlib>
#include <iostream>

#include "ATen/ops/empty.h"
#include "runtime/module.h"

// NOLINTNEXTLINE(bugprone-exception-escape): only for a model of another kind.
int main(int argc, char** argv) {
  if (argc < 3) return 2;
  const at::Tensor row = at::empty({1, argc - 2});
  for (int i = 2; i < argc; ++i) row[0][i - 2] = std::strtod(argv[i], nullptr);
  const absl::StatusOr<wick::Module> module = wick::Module::Load(argv[1]);
  const absl::StatusOr<c10::IValue> result =
      module.ok() ? module->Call({row}) : module.status();
  if (!result.ok()) {
    std::cerr << "error: " << result.status().message() << "\n";
    return 1;
  }
  const at::Tensor numbers = result->toTensor().flatten();
  for (int64_t i = 0; i < numbers.numel(); ++i)
    std::cout << numbers[i].item<float>() << "\n";
}
