#include "frontend/pt2/archive.h"

#include <algorithm>
#include <cstdlib>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "frontend/pt2/failures.h"
#include "zip.h"

namespace wick::pt2 {

// libzip reads the mapping through this. It has no call for a member's place,
// but the place shows when a read goes straight into the caller's buffer.
struct Archive::Cursor {
  static zip_int64_t Serve(void* self, void* data, zip_uint64_t length,
                           zip_source_cmd_t command) {
    return static_cast<Cursor*>(self)->Serve(data, length, command);
  }

  zip_int64_t Serve(void* data, zip_uint64_t length, zip_source_cmd_t command) {
    switch (command) {
      case ZIP_SOURCE_READ:
        return Read(static_cast<char*>(data), length);
      case ZIP_SOURCE_SEEK: {
        const zip_int64_t target = zip_source_seek_compute_offset(
            position, file->bytes().size(), data, length, &error);
        if (target < 0) return -1;
        position = target;
        return 0;
      }
      case ZIP_SOURCE_TELL:
        return position;
      case ZIP_SOURCE_STAT: {
        auto* stat = static_cast<zip_stat_t*>(data);
        zip_stat_init(stat);
        stat->size = file->bytes().size();
        stat->valid = ZIP_STAT_SIZE;
        return sizeof *stat;
      }
      case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&error, data, length);
      case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
      default:
        return 0;
    }
  }

  zip_int64_t Read(char* buffer, size_t length) {
    const std::string_view part = file->bytes().substr(position, length);
    if (buffer == watched && !seen_at) seen_at = position;
    std::ranges::copy(part, buffer);
    position += part.size();
    // The system maps pages in groups, so some before `part` have come back.
    constexpr size_t kStep = size_t{8} << 20;
    unevicted += part.size();
    if (unevicted >= kStep) Evict();
    return static_cast<zip_int64_t>(part.size());
  }

  void Evict() {
    file->Evict(file->bytes());
    unevicted = 0;
  }

  std::shared_ptr<MappedFile> file;
  size_t position = 0;
  size_t unevicted = 0;
  const char* watched = nullptr;
  std::optional<size_t> seen_at;
  zip_error_t error = {};
};

namespace {

constexpr zip_int64_t kMaxMembers = 1'000'000;
constexpr uint64_t kMaxJsonBytes = uint64_t{1} << 30;
// No data shrinks by more than this under deflate.
constexpr uint64_t kMaxRatio = 1032;

// Reads `size` bytes and the end of the member, at which libzip compares the
// checksum. A `buffer` that is too small for them is used over and over.
bool ReadToEnd(zip_file_t* member, size_t size, char* buffer, size_t capacity) {
  for (size_t done = 0; done < size;) {
    char* place = capacity >= size ? buffer + done : buffer;
    const zip_int64_t count =
        zip_fread(member, place, std::min(capacity, size - done));
    if (count <= 0) return false;
    done += count;
  }
  char beyond = 0;
  return zip_fread(member, &beyond, 1) == 0;
}

absl::Status Unreadable(const std::string& name, zip_error_t* error) {
  return Damaged(
      "its member '", name, "' cannot be read: ",
      zip_error_code_zip(error) == ZIP_ER_CRC ? "it does not match its checksum"
      : zip_error_code_zip(error) == ZIP_ER_OK ? "it is not of its stated size"
                                               : zip_error_strerror(error));
}

}  // namespace

absl::StatusOr<Archive> Archive::Open(std::shared_ptr<MappedFile> file) {
  Archive archive;
  archive.cursor_ = std::make_shared<Cursor>();
  archive.cursor_->file = std::move(file);
  zip_error_t error;
  zip_error_init(&error);
  const absl::Cleanup finish = [&] { zip_error_fini(&error); };
  zip_source_t* source =
      zip_source_function_create(Cursor::Serve, archive.cursor_.get(), &error);
  zip_t* opened =
      source ? zip_open_from_source(source, ZIP_RDONLY, &error) : nullptr;
  if (opened == nullptr) {
    zip_source_free(source);
    return Damaged("its list of members is cut off or cannot be read (",
                   zip_error_strerror(&error), ")");
  }
  archive.zip_ = {opened, zip_discard};
  const zip_int64_t count = zip_get_num_entries(opened, 0);
  if (count > kMaxMembers) {
    return Refused("it has ", count, " members, and the limit is ",
                   kMaxMembers);
  }
  uint64_t room = archive.cursor_->file->bytes().size() * kMaxRatio;
  for (zip_int64_t index = 0; index < count; ++index) {
    zip_stat_t stat;
    if (zip_stat_index(opened, index, 0, &stat) != 0 || stat.size > room) {
      return Damaged("its members claim more than ", kMaxRatio,
                     " times its size");
    }
    room -= stat.size;
    const char* raw = zip_get_name(opened, index, 0);
    std::string name = raw ? raw : "";
    std::ranges::replace(name, '\\', '/');
    // As with Python's reader, the last of two equal names counts.
    if (archive.indices_.insert_or_assign(name, index).second) {
      archive.names_.push_back(std::move(name));
    }
  }
  return archive;
}

absl::StatusOr<Bytes> Archive::Read(const std::string& name, size_t alignment,
                                    bool check) const {
  const auto index = indices_.find(name);
  if (index == indices_.end()) return Damaged("it lacks '", name, "'");
  using Member = std::unique_ptr<zip_file_t, int (*)(zip_file_t*)>;
  auto open = [&] {
    return Member(zip_fopen_index(zip_.get(), index->second, 0), zip_fclose);
  };
  zip_stat_t stat;
  Member member = open();
  if (!member || zip_stat_index(zip_.get(), index->second, 0, &stat) != 0) {
    return Unreadable(name, zip_get_error(zip_.get()));
  }
  if (name.ends_with(".json") && stat.size > kMaxJsonBytes) {
    return Refused("its member '", name, "' has ", stat.size,
                   " bytes, and the limit is ", kMaxJsonBytes);
  }
  const absl::Cleanup evict = [&] { cursor_->Evict(); };
  const std::string_view whole = cursor_->file->bytes();

  if (stat.comp_method == ZIP_CM_STORE && stat.size > 0) {
    constexpr size_t kChunk = size_t{256} << 10;
    std::string buffer(std::min<size_t>(kChunk, stat.size), '\0');
    cursor_->watched = buffer.data();
    cursor_->seen_at.reset();
    const bool has_begun = zip_fread(member.get(), buffer.data(), 1) == 1;
    cursor_->watched = nullptr;
    const std::optional<size_t> start = cursor_->seen_at;
    if (has_begun && start && *start % alignment == 0 &&
        stat.size <= whole.size() - *start) {
      if (check && !ReadToEnd(member.get(), stat.size - 1, buffer.data(),
                              buffer.size())) {
        return Unreadable(name, zip_file_get_error(member.get()));
      }
      return Bytes{whole.substr(*start, stat.size), cursor_->file};
    }
    member = open();
    if (!member) return Unreadable(name, zip_get_error(zip_.get()));
  }

  constexpr size_t kBestAlignment = 64;
  void* memory = nullptr;
  if (posix_memalign(&memory, kBestAlignment, std::max<size_t>(stat.size, 1))) {
    return Damaged("its member '", name, "' claims ", stat.size,
                   " bytes, which is more than there is memory for");
  }
  const std::shared_ptr<char> copy(static_cast<char*>(memory), std::free);
  if (!ReadToEnd(member.get(), stat.size, copy.get(), stat.size)) {
    return Unreadable(name, zip_file_get_error(member.get()));
  }
  return Bytes{{copy.get(), stat.size}, copy};
}

}  // namespace wick::pt2
