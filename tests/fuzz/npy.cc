#include "tests/fuzz/harness.h"
#include "tools/command/tensor_files.h"

namespace wick::fuzz {
namespace {

std::string FileOf(const at::Tensor& tensor) {
  return command::NpyHeader(tensor).value_or("").append(
      static_cast<const char*>(tensor.const_data_ptr()), tensor.nbytes());
}

}  // namespace

void Fuzz(std::string_view bytes) {
  const auto tensor = command::ParseNpy(bytes);
  if (!tensor.ok()) return;
  const std::string file = FileOf(*tensor);
  const auto again = command::ParseNpy(file);
  RequireSame(file, again.ok() ? FileOf(*again) : again.status().ToString());
}

}  // namespace wick::fuzz
