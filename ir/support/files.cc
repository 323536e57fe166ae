#include "ir/support/files.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <filesystem>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "ir/support/status_macros.h"

namespace wick {
namespace {

absl::Status SystemError(std::string_view verb, const std::string& path) {
  int number = errno;
  return absl::ErrnoToStatus(number,
                             absl::StrCat("cannot ", verb, " '", path, "'"));
}

absl::Status WriteAll(int descriptor, std::string_view bytes,
                      const std::string& path) {
  while (!bytes.empty()) {
    ssize_t written = write(descriptor, bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) return SystemError("write", path);
    if (written > 0) bytes.remove_prefix(written);
  }
  return absl::OkStatus();
}

constexpr const char* kDescriptors = "/proc/self/fd/";

// Negative where the system cannot do that, or could not name the file later.
int OpenNameless(const std::string& folder) {
  if (access(kDescriptors, X_OK) != 0) return -1;
  return open(folder.c_str(), O_TMPFILE | O_WRONLY | O_CLOEXEC, 0666);
}

bool GiveName(int descriptor, const std::string& name) {
  unlink(name.c_str());
  return linkat(AT_FDCWD, absl::StrCat(kDescriptors, descriptor).c_str(),
                AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0;
}

}  // namespace

absl::StatusOr<std::string> ReadFile(const std::string& path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) return SystemError("open", path);
  absl::Cleanup closer = [&] { close(descriptor); };
  std::string contents;
  char buffer[1 << 16];
  while (ssize_t count = read(descriptor, buffer, sizeof buffer)) {
    if (count < 0 && errno != EINTR) return SystemError("read", path);
    if (count > 0) contents.append(buffer, count);
  }
  return contents;
}

std::string_view WithoutByteOrderMark(std::string_view text) {
  return absl::StripPrefix(text, "\xEF\xBB\xBF");
}

absl::Status WriteFileAtomically(
    const std::string& path,
    const std::function<absl::Status(const AppendBytes&)>& produce) {
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  // Renaming over a device or a pipe would replace it, not write to it.
  const bool in_place = exists && !S_ISREG(old.st_mode);
  std::error_code error;
  std::filesystem::path target = std::filesystem::canonical(path, error);
  if (error || in_place) target = path;
  const std::filesystem::path folder =
      (std::filesystem::path(".") / target).parent_path();

  static std::atomic<int> count = 0;
  const std::string partial =
      in_place
          ? target
          : folder / absl::StrCat(".wick.", getpid(), ".", count++, ".partial");
  // Until it is whole the file has no name, so a kill leaves nothing behind.
  int descriptor = in_place ? -1 : OpenNameless(folder);
  const bool is_nameless = descriptor >= 0;
  if (!is_nameless) {
    descriptor =
        open(partial.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
  }
  if (descriptor < 0) return SystemError("write", path);
  absl::Cleanup cleaner = [&] {
    close(descriptor);
    if (!in_place) unlink(partial.c_str());
  };
  WICK_RETURN_IF_ERROR(produce([&](std::string_view bytes) {
    return WriteAll(descriptor, bytes, path);
  }));
  if (in_place) return absl::OkStatus();
  if (exists) fchmod(descriptor, old.st_mode & 0777);
  if (fsync(descriptor) != 0 ||
      (is_nameless && !GiveName(descriptor, partial)) ||
      rename(partial.c_str(), target.c_str()) != 0) {
    return SystemError("write", path);
  }
  return absl::OkStatus();
}

absl::Status WriteFileAtomically(const std::string& path,
                                 std::string_view contents) {
  return WriteFileAtomically(
      path, [&](const AppendBytes& append) { return append(contents); });
}

absl::StatusOr<std::shared_ptr<MappedFile>> MappedFile::Open(
    const std::string& path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return SystemError("open", path);
  absl::Cleanup closer = [&] { close(descriptor); };
  struct stat status = {};
  if (fstat(descriptor, &status) != 0) return SystemError("read", path);
  if (!S_ISREG(status.st_mode)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", path, "' is ",
        S_ISDIR(status.st_mode) ? "a folder" : "not a regular file"));
  }
  void* data = nullptr;
  if (status.st_size > 0) {
    data = mmap(nullptr, status.st_size, PROT_READ | PROT_WRITE,
                MAP_PRIVATE | MAP_NORESERVE, descriptor, 0);
    if (data == MAP_FAILED) return SystemError("map", path);
  }
  return std::shared_ptr<MappedFile>(
      new MappedFile(static_cast<char*>(data), status.st_size));
}

MappedFile::~MappedFile() {
  if (data_ != nullptr) munmap(data_, size_);
}

void MappedFile::Evict(std::string_view part) const {
  size_t begin = part.data() - data_;
  size_t lead = begin % sysconf(_SC_PAGESIZE);
  madvise(data_ + begin - lead, part.size() + lead, MADV_DONTNEED);
}

}  // namespace wick
