#include "tests/fuzz/harness.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdint>
#include <cstdlib>
#include <iostream>
#include <utility>

namespace wick::fuzz {

void RequireSame(std::string_view a, std::string_view b) {
  if (a == b) return;
  std::cerr << "these differ:\n" << a << "\n----\n" << b << "\n";
  std::abort();
}

std::string AsFile(std::string_view bytes) {
  static int descriptor = -1;
  close(std::exchange(descriptor, memfd_create("fuzz", 0)));
  if (write(descriptor, bytes.data(), bytes.size()) != std::ssize(bytes))
    std::abort();
  return "/proc/self/fd/" + std::to_string(descriptor);
}

}  // namespace wick::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  wick::fuzz::Fuzz({reinterpret_cast<const char*>(data), size});
  return 0;
}
