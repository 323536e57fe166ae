// Loads a classifier of 1-channel images and runs it on a picture of a stroke.
//
//   classify model.wick

#include <iostream>

#include "ATen/ops/zeros.h"
#include "runtime/module.h"

namespace {

absl::StatusOr<std::string> Classify(const std::string& path,
                                     const at::Tensor& image) {
  absl::StatusOr<wick::Module> module =
      wick::Module::Load(path, {.threads = 1});
  if (!module.ok()) return module.status();
  absl::StatusOr<c10::IValue> result =
      module->Call({image}, {{"temperature", 0.5}});
  if (!result.ok()) return result.status();
  absl::StatusOr<c10::IValue> labels = module->Metadata("labels");
  if (!labels.ok()) return labels.status();
  const at::Tensor scores = result->toGenericDict().at("scores").toTensor();
  return labels->toListRef().at(scores.argmax().item<int64_t>()).toStringRef();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only for a model of another kind.
int main(int argc, char** argv) {
  if (argc != 2) {
    std::cerr << "usage: classify model.wick\n";
    return 2;
  }
  const at::Tensor image = at::zeros({1, 1, 20, 24});
  image.select(3, 11).fill_(1);
  const absl::StatusOr<std::string> label = Classify(argv[1], image);
  if (!label.ok()) {
    std::cerr << "error: " << label.status().message() << "\n";
    return 1;
  }
  std::cout << *label << "\n";
}
