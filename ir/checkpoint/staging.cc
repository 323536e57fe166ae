#include "ir/checkpoint/staging.h"

#include <cerrno>
#include <cstdlib>
#include <ranges>
#include <set>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ir/support/status_macros.h"

namespace wick::ir {
namespace {

namespace fs = std::filesystem;

using Move = std::pair<fs::path, fs::path>;

absl::Status Unwritable(const fs::path& path, int cause) {
  return absl::ErrnoToStatus(
      cause, absl::StrCat("cannot write '", path.string(), "'"));
}

std::set<std::string> NamesIn(const fs::path& folder, std::error_code& error) {
  std::set<std::string> names;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    names.insert(entry->path().filename());
  }
  return names;
}

// All of them or none. `is_clean` is cleared if one cannot be taken back.
absl::Status MoveAll(const std::vector<Move>& moves, bool& is_clean) {
  for (size_t done = 0; done < moves.size(); ++done) {
    std::error_code error, again;
    fs::rename(moves[done].first, moves[done].second, error);
    if (!error) continue;
    for (const auto& [from, to] :
         moves | std::views::take(done) | std::views::reverse) {
      fs::rename(to, from, again);
      is_clean &= !again;
    }
    return Unwritable(moves[done].second, error.value());
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status ReplaceFiles(
    const fs::path& folder,
    absl::FunctionRef<absl::Status(const fs::path&)> write,
    absl::FunctionRef<bool(const std::string&)> is_outdated) {
  std::error_code error;
  const bool is_new = fs::create_directories(folder, error);
  if (error) return Unwritable(folder, error.value());
  std::string stage = folder / ".partial.XXXXXX";
  if (mkdtemp(stage.data()) == nullptr) return Unwritable(folder, errno);
  bool is_clean = true;
  const absl::Cleanup cleaner = [&] {
    if (is_clean) fs::remove_all(stage, error);
    if (is_new) fs::remove(folder, error);  // Only if it is empty.
  };
  WICK_RETURN_IF_ERROR(write(stage));

  const std::set<std::string> written = NamesIn(stage, error);
  if (error) return Unwritable(folder, error.value());
  const std::set<std::string> present = NamesIn(folder, error);
  if (error) return Unwritable(folder, error.value());
  std::vector<Move> moves;
  for (const std::string& name : present) {
    if (!written.contains(name) && !is_outdated(name)) continue;
    if (fs::is_directory(folder / name, error))
      return Unwritable(folder / name, EISDIR);
    moves.emplace_back(folder / name, fs::path(stage) / (name + ".old"));
  }
  for (const std::string& name : written)
    moves.emplace_back(fs::path(stage) / name, folder / name);
  return MoveAll(moves, is_clean);
}

}  // namespace wick::ir
