#include "ir/support/resident_pages.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/cleanup/cleanup.h"

namespace wick {

void ReleaseMappedPages(std::string_view bytes) {
  const size_t page = sysconf(_SC_PAGESIZE);
  const auto start = reinterpret_cast<uintptr_t>(bytes.data());
  const size_t first = (start + page - 1) / page,
               end = (start + bytes.size()) / page;
  if (first >= end) return;
  // Linux has a word for each page here. Without it, nothing is released.
  const int descriptor = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return;
  const absl::Cleanup closer = [&] { close(descriptor); };
  std::vector<uint64_t> words(end - first);
  const ssize_t count =
      pread(descriptor, words.data(), words.size() * sizeof words[0],
            static_cast<off_t>(first * sizeof words[0]));
  words.resize(std::max<ssize_t>(count, 0) / sizeof words[0]);

  constexpr uint64_t kPresentAndOfFile = uint64_t{1} << 63 | uint64_t{1} << 61;
  auto mirrors_file = [](uint64_t word) {
    return (word & kPresentAndOfFile) == kPresentAndOfFile;
  };
  char* const pages = const_cast<char*>(bytes.data()) + (first * page - start);
  for (auto stop = words.begin(); stop != words.end();) {
    const auto run = std::find_if(stop, words.end(), mirrors_file);
    stop = std::find_if_not(run, words.end(), mirrors_file);
    if (run == stop) break;
    madvise(pages + (run - words.begin()) * page, (stop - run) * page,
            MADV_DONTNEED);
  }
}

}  // namespace wick
