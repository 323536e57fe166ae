// Parses and prints Python files for check.py.
//
// Reads one path per line from standard input. For each it writes a line with
// "ok" or "error", the CPU nanoseconds that parsing and freeing the tree took,
// and a count of bytes. Those bytes follow: the printed source, or the error.

#include <cstdint>
#include <ctime>
#include <iostream>
#include <string>

#include "absl/status/statusor.h"
#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/support/files.h"
#include "ir/support/status_macros.h"

namespace wick {
namespace {

int64_t CpuNanoseconds() {
  timespec now = {};
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &now);
  return now.tv_sec * int64_t{1'000'000'000} + now.tv_nsec;
}

absl::StatusOr<std::string> Reprint(const std::string& path,
                                    int64_t& nanoseconds) {
  WICK_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(path));
  int64_t start = CpuNanoseconds();
  WICK_ASSIGN_OR_RETURN(syntax::Tree tree, parser::Parse(bytes, path));
  nanoseconds = CpuNanoseconds() - start;
  std::string printed = parser::Print(*tree.root);
  start = CpuNanoseconds();
  tree = {};
  nanoseconds += CpuNanoseconds() - start;
  return printed;
}

}  // namespace
}  // namespace wick

int main() {
  for (std::string path; std::getline(std::cin, path);) {
    int64_t nanoseconds = 0;
    const absl::StatusOr<std::string> printed =
        wick::Reprint(path, nanoseconds);
    const std::string_view text =
        printed.ok() ? *printed : printed.status().message();
    std::cout << (printed.ok() ? "ok " : "error ") << nanoseconds << " "
              << text.size() << "\n"
              << text << std::flush;
  }
  return 0;
}
