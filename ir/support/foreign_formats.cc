#include "ir/support/foreign_formats.h"

#include <cstdint>
#include <cstring>

namespace wick {
namespace {

bool IsSafetensors(std::string_view bytes) {
  uint64_t size = 0;
  if (bytes.size() <= sizeof size || bytes[sizeof size] != '{') return false;
  std::memcpy(&size, bytes.data(), sizeof size);
  return size <= bytes.size() - sizeof size;
}

// A ModelProto begins with its small version, and then a name or the graph.
bool IsOnnx(std::string_view bytes) {
  constexpr std::string_view kNextFields = "\x12\x1a\x22\x28\x32\x3a";
  return bytes.size() > 2 && bytes[0] == '\x08' && bytes[1] > 0 &&
         bytes[1] < 64 && kNextFields.find(bytes[2]) != kNextFields.npos;
}

bool IsPickle(std::string_view bytes) {
  return bytes.size() > 2 && bytes[0] == '\x80' && bytes[1] >= 2 &&
         bytes[1] <= 5;
}

}  // namespace

std::string_view GuessFormat(std::string_view bytes) {
  if (bytes.empty()) return "it is empty";
  if (bytes.starts_with("version https://git-lfs"))
    return "it is a Git LFS pointer; run `git lfs pull`";
  if (bytes.starts_with("WICK\r\n\x1a\n")) return "it is a .wick file";
  if (bytes.starts_with("WICK\n\x1a") || bytes.starts_with("WICK\r\r\n") ||
      bytes.starts_with("WICK\r\n\x1a\r\n")) {
    return "its line ends were changed, as by a copy in text mode";
  }
  if (bytes.starts_with("\x93NUMPY"))
    return "it is an .npy file, with one tensor";
  if (bytes.starts_with("GGUF")) return "it is a GGUF file";
  if (bytes.starts_with("\x1f\x8b"))
    return "it is compressed with gzip; unpack it";
  if (bytes.starts_with("func @"))
    return "it is a program's text, which has no weights";
  if (IsSafetensors(bytes))
    return "it is a safetensors file, with tensors and no graph";
  if (IsOnnx(bytes)) {
    return "it is an ONNX model; give the PyTorch model that it came from to "
           "wick.capture";
  }
  if (IsPickle(bytes)) {
    return "it is a pickle, which can run any code; if you trust it, read it "
           "in Python";
  }
  return "";
}

}  // namespace wick
