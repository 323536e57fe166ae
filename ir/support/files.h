#ifndef WICK_IR_SUPPORT_FILES_H_
#define WICK_IR_SUPPORT_FILES_H_

#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/status/statusor.h"

namespace wick {

// Reads a whole file, or a pipe to its end.
absl::StatusOr<std::string> ReadFile(const std::string& path);

// Drops the byte order mark that some editors put before UTF-8 text.
std::string_view WithoutByteOrderMark(std::string_view text);

using AppendBytes = std::function<absl::Status(std::string_view)>;

// Replaces `path` with what `produce` appends. On any failure `path` is left as
// it was. A program that has the old file mapped keeps its contents.
absl::Status WriteFileAtomically(
    const std::string& path,
    const std::function<absl::Status(const AppendBytes&)>& produce);
absl::Status WriteFileAtomically(const std::string& path,
                                 std::string_view contents);

// A file mapped copy-on-write: writing to the memory never reaches the disk.
class MappedFile {
 public:
  static absl::StatusOr<std::shared_ptr<MappedFile>> Open(
      const std::string& path);

  MappedFile(const MappedFile&) = delete;
  MappedFile& operator=(const MappedFile&) = delete;
  ~MappedFile();

  std::string_view bytes() const { return {data_, size_}; }

  // Takes the pages of `part` out of resident memory until they are next read.
  // Loses whatever was written to them.
  void Evict(std::string_view part) const;

 private:
  MappedFile(char* data, size_t size) : data_(data), size_(size) {}

  char* data_;
  size_t size_;
};

}  // namespace wick

#endif  // WICK_IR_SUPPORT_FILES_H_
