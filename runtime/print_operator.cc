// The operator for a print that torch.export has kept in a graph.

#include <iostream>
#include <string>
#include <vector>

#include "ATen/core/Tensor.h"
#include "ATen/core/jit_type.h"
#include "runtime/message_parts.h"
#include "torch/library.h"

namespace wick::runtime {
namespace {

// Each value stands between two texts, and has a format.
void Print(const std::vector<std::string>& texts, at::TensorList values,
           const std::vector<std::string>& formats) {
  std::string line = texts.at(0);
  for (size_t i = 0; i < values.size(); ++i) {
    c10::IValue part = values[i];
    if (values[i].dim() == 0) {
      c10::impl::GenericList formatted(c10::AnyType::get());
      formatted.emplace_back(values[i].item());
      formatted.emplace_back(formats.at(i));
      part = formatted;
    }
    line += ShowPart(part) + texts.at(i + 1);
  }
  std::cout << line + "\n" << std::flush;
}

TORCH_LIBRARY_FRAGMENT(wick, library) {
  library.def("print(str[] texts, Tensor[] values, str[] formats) -> ()",
              &Print);
}

}  // namespace
}  // namespace wick::runtime
