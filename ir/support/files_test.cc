#include "ir/support/files.h"

#include <filesystem>

#include "ir/support/testing.h"

namespace wick {
namespace {

std::filesystem::path NewFolder(const std::string& name) {
  std::filesystem::path folder = testing::TempDir() + name;
  std::filesystem::create_directories(folder);
  return folder;
}

TEST(FilesTest, AFailedWriteLeavesOnlyTheOldFile) {
  const auto folder = NewFolder("failed");
  const std::string path = folder / "a";
  ASSERT_OK(WriteFileAtomically(path, "old"));
  auto fail_midway = [](const AppendBytes& append) {
    WICK_RETURN_IF_ERROR(append("half"));
    return absl::InternalError("stopped");
  };
  EXPECT_THAT(WriteFileAtomically(path, fail_midway), FailsWith("stopped"));
  EXPECT_EQ(*ReadFile(path), "old");
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder), {}), 1);
}

TEST(FilesTest, AMappingOutlivesTheFileThatItMaps) {
  const std::string path = NewFolder("mapped") / "a";
  ASSERT_OK(WriteFileAtomically(path, "old"));
  ASSERT_OK_AND_ASSIGN(auto mapped, MappedFile::Open(path));
  ASSERT_OK(WriteFileAtomically(path, "newer"));
  EXPECT_EQ(mapped->bytes(), "old");
}

TEST(FilesTest, WritesThroughASymlink) {
  const auto folder = NewFolder("linked");
  ASSERT_OK(WriteFileAtomically(folder / "a", "old"));
  std::filesystem::create_symlink("a", folder / "link");
  ASSERT_OK(WriteFileAtomically(folder / "link", "new"));
  EXPECT_EQ(*ReadFile(folder / "a"), "new");
}

TEST(FilesTest, NamesThePathAndTheCause) {
  EXPECT_THAT(ReadFile("absent"), FailsWith("'absent': No such file"));
  EXPECT_THAT(MappedFile::Open(NewFolder("folder")), FailsWith("is a folder"));
  EXPECT_THAT(WriteFileAtomically("absent/a", ""), FailsWith("'absent/a'"));
}

}  // namespace
}  // namespace wick
