// Prints a language model's tokens as they come. stream.py makes the file.
//
//   stream_tokens chat.wick COUNT PROMPT_TOKEN...

#include <iostream>
#include <vector>

#include "ATen/ops/tensor.h"
#include "absl/strings/numbers.h"
#include "runtime/module.h"

namespace {

absl::Status Stream(const std::string& path, int64_t count,
                    c10::ArrayRef<int64_t> prompt) {
  absl::StatusOr<wick::Module> chat = wick::Module::Load(path);
  if (!chat.ok()) return chat.status();
  const absl::StatusOr<c10::IValue> pieces = chat->Metadata("pieces");
  if (!pieces.ok()) return pieces.status();
  at::Tensor ids = at::tensor(prompt).unsqueeze(0);
  for (int64_t i = 0; i < count; ++i) {
    // The module keeps the key-value cache from one call to the next.
    const absl::StatusOr<c10::IValue> next =
        chat->Call({ids}, {}, {.method = i == 0 ? "prefill" : "step"});
    if (!next.ok()) return next.status();
    ids = next->toTensor();
    std::cout << pieces->toListRef().at(ids.item<int64_t>()).toStringRef()
              << std::flush;
  }
  return absl::OkStatus();
}

}  // namespace

// NOLINTNEXTLINE(bugprone-exception-escape): only for a model of another kind.
int main(int argc, char** argv) {
  std::vector<int64_t> numbers;
  bool is_usable = argc > 3;
  for (int i = 2; i < argc; ++i)
    is_usable &= absl::SimpleAtoi(argv[i], &numbers.emplace_back());
  if (!is_usable) {
    std::cerr << "usage: stream_tokens chat.wick COUNT PROMPT_TOKEN...\n";
    return 2;
  }
  const absl::Status status =
      Stream(argv[1], numbers[0], c10::ArrayRef(numbers).slice(1));
  if (!status.ok()) std::cerr << "error: " << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
