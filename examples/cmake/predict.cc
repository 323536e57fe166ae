// Optimizes a .wick or .pt2 file for this process, and calls it on one row: the
// numbers after the file's name.
//
//   predict model.wick 0.5 -1 2

#include <chrono>
#include <cstdlib>
#include <iostream>
#include <memory>
#include <vector>

#include "ATen/ops/tensor.h"
#include "frontend/pt2/load.h"
#include "passes/manager/manager.h"
#include "runtime/module.h"

namespace {

absl::StatusOr<wick::Module> LoadOptimized(const std::string& path) {
  WICK_ASSIGN_OR_RETURN(const auto program, wick::LoadProgram(path));
  WICK_ASSIGN_OR_RETURN(const auto pipeline,
                        wick::Pipeline::Resolve("optimize"));
  WICK_ASSIGN_OR_RETURN(auto fast, wick::RunPipeline(program, pipeline));
  return wick::Module::Create(
      std::make_shared<wick::ir::Program>(std::move(fast)));
}

absl::Status Predict(const std::string& path, const std::vector<float>& row) {
  WICK_ASSIGN_OR_RETURN(const wick::Module module, LoadOptimized(path));
  wick::CallOptions options;
  options.deadline =
      std::chrono::steady_clock::now() + std::chrono::seconds(30);
  WICK_ASSIGN_OR_RETURN(
      const c10::IValue result,
      module.Call({at::tensor(row).unsqueeze(0)}, {}, options));
  for (const at::Tensor& number : result.toTensor().flatten().unbind()) {
    std::cout << number.item<float>() << "\n";
  }
  return absl::OkStatus();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only for a model of another kind.
int main(int argc, char** argv) {
  if (argc < 3) return 2;
  std::vector<float> row;
  for (int i = 2; i < argc; ++i) row.push_back(std::strtof(argv[i], nullptr));
  const absl::Status status = Predict(argv[1], row);
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
