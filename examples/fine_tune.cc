// Trains a saved program with torch::optim, prints its losses, and saves it.
// fine_tune.py makes the file.
//
//   fine_tune model.wick tuned.wick STEPS

#include <iostream>
#include <utility>
#include <vector>

#include "absl/strings/numbers.h"
#include "ir/file.h"
#include "runtime/module.h"
#include "torch/optim/adam.h"
#include "torch/utils.h"

namespace {

absl::Status FineTune(const std::string& path, const std::string& tuned_path,
                      int steps) {
  absl::StatusOr<wick::Module> module =
      wick::Module::Load(path, {.threads = 1, .gradients = true});
  if (!module.ok()) return module.status();
  absl::StatusOr<std::vector<at::Tensor>> parameters = module->Parameters();
  if (!parameters.ok()) return parameters.status();
  torch::optim::Adam optimizer(*parameters, torch::optim::AdamOptions(0.02));

  torch::manual_seed(0);
  for (int step = 0; step < steps; ++step) {
    // The task is to sum up sequences, whose length varies from step to step.
    const at::Tensor sequences = at::randn({2 + step % 4, 32, 2});
    const absl::StatusOr<c10::IValue> guess = module->Call({sequences});
    if (!guess.ok()) return guess.status();
    const at::Tensor loss = at::mse_loss(guess->toTensor(), sequences.sum(0));
    optimizer.zero_grad();
    loss.backward();
    optimizer.step();
    std::cout << loss.item<float>() << "\n";
  }
  return wick::ir::Save(module->program(), tuned_path);
}

}  // namespace

int main(int argc, char** argv) {
  int steps = 0;
  if (argc != 4 || !absl::SimpleAtoi(argv[3], &steps)) {
    std::cerr << "usage: fine_tune model.wick tuned.wick STEPS\n";
    return 2;
  }
  try {
    const absl::Status status = FineTune(argv[1], argv[2], steps);
    if (status.ok()) return 0;
    std::cerr << "error: " << status.message() << "\n";
  } catch (const std::exception& error) {  // As when a backward is refused.
    std::cerr << "error: " << error.what() << "\n";
  }
  return 1;
}
