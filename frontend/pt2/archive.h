#ifndef WICK_FRONTEND_PT2_ARCHIVE_H_
#define WICK_FRONTEND_PT2_ARCHIVE_H_

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "ir/support/files.h"

struct zip;

namespace wick::pt2 {

struct Bytes {
  std::string_view view;
  std::shared_ptr<const void> owner;
};

// A zip file in a mapping. What it gives out stays valid after it is gone.
class Archive {
 public:
  static absl::StatusOr<Archive> Open(std::shared_ptr<MappedFile> file);

  // In the file's order, with '/' between folders.
  const std::vector<std::string>& names() const { return names_; }
  bool Has(const std::string& name) const { return indices_.contains(name); }

  // A member that is stored whole, at a multiple of `alignment`, is not copied,
  // and takes up no memory until it is read. Only for such a member can
  // `check` turn the checksum off.
  absl::StatusOr<Bytes> Read(const std::string& name, size_t alignment = 1,
                             bool check = true) const;

 private:
  struct Cursor;

  Archive() = default;

  std::shared_ptr<Cursor> cursor_;
  std::shared_ptr<zip> zip_;
  std::vector<std::string> names_;
  std::map<std::string, uint64_t> indices_;
};

}  // namespace wick::pt2

#endif  // WICK_FRONTEND_PT2_ARCHIVE_H_
