#include "ir/checkpoint/safetensors.h"
#include "tests/fuzz/harness.h"

namespace wick::fuzz {

void Fuzz(std::string_view bytes) {
  const auto tensors = ir::ParseSafetensors(bytes);
  if (!tensors.ok()) return;
  const auto header = ir::SafetensorsHeader(*tensors);
  std::string data;
  for (const ir::StoredTensor& tensor : *tensors) data += tensor.bytes;
  const std::string file = header.value_or("") + data;
  const auto again = ir::ParseSafetensors(file);
  RequireSame(header.value_or(header.status().ToString()),
              again.ok() ? ir::SafetensorsHeader(*again).value_or("")
                         : again.status().ToString());
}

}  // namespace wick::fuzz
