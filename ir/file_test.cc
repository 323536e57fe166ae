#include "ir/file.h"

#include <numeric>

#include "ir/parser.h"
#include "ir/printer.h"
#include "ir/support/files.h"
#include "ir/support/testing.h"

namespace wick::ir {
namespace {

std::string Path() { return testing::TempDir() + "a.wick"; }

// Two weights that are views of one storage of 0, 1, 2, ...
Program WithViews() {
  Program program =
      Parse(R"(weight "a": f32[2, 3]  weight "b": f32[2]  weight "c": f32[0])")
          .value();
  auto numbers = std::make_shared<std::vector<float>>(100000);
  std::iota(numbers->begin(), numbers->end(), 0);
  const std::string_view storage(reinterpret_cast<char*>(numbers->data()),
                                 numbers->size() * 4);
  program.weights["a"].data =
      MakeWeightData({DType::kF32, {2, 3}, {1, 2}, 50, storage, numbers});
  program.weights["b"].data =
      MakeWeightData({DType::kF32, {2}, {10}, 53, storage, numbers});
  program.weights["c"].data =
      MakeWeightData({DType::kF32, {0}, {1}, 9, storage, numbers});
  return program;
}

float First(const HostTensor& tensor) {
  return *reinterpret_cast<const float*>(tensor.Extent()->data());
}

TEST(FileTest, KeepsAllThatTheIrHolds) {
  const std::string text = ReadFile("ir/testdata/everything.wir").value();
  ASSERT_OK(Save(Parse(text).value(), Path()));
  ASSERT_OK_AND_ASSIGN(Program loaded, Load(Path()));
  EXPECT_EQ(Print(loaded), text);
}

TEST(FileTest, ViewsStayViewsOfOnlyTheBytesThatTheyUse) {
  ASSERT_OK(Save(WithViews(), Path()));
  EXPECT_LT(ReadFile(Path())->size(), 1000);
  ASSERT_OK_AND_ASSIGN(Program loaded, Load(Path()));
  const HostTensor a = *loaded.weights["a"].data->ToHost(),
                   b = *loaded.weights["b"].data->ToHost();
  EXPECT_EQ(a.storage.data(), b.storage.data());
  EXPECT_EQ(reinterpret_cast<uintptr_t>(a.storage.data()) % 64, 0);
  EXPECT_THAT(a.strides, testing::ElementsAre(1, 2));
  EXPECT_EQ(First(a), 50);
  EXPECT_EQ(First(b), 53);
}

TEST(FileTest, DetectsEveryTruncationAndEveryChangedByteThatMatters) {
  ASSERT_OK(Save(WithViews(), Path()));
  const std::string whole = *ReadFile(Path());
  for (size_t i = 0; i < whole.size(); ++i) {
    ASSERT_OK(WriteFileAtomically(Path(), whole.substr(0, i)));
    EXPECT_FALSE(Load(Path()).ok()) << "cut at " << i;
    std::string changed = whole;
    changed[i] ^= 0x10;
    ASSERT_OK(WriteFileAtomically(Path(), changed));
    if (absl::StatusOr<Program> loaded = Load(Path()); loaded.ok()) {
      ASSERT_OK(Save(*loaded, Path()));
      EXPECT_EQ(*ReadFile(Path()), whole)
          << "byte " << i << " is more than padding";
    }
  }
}

TEST(FileTest, NamesWhatIsWrong) {
  EXPECT_THAT(Load("absent.wick"), FailsWith("No such file"));
  ASSERT_OK(WriteFileAtomically(Path(), "PK\3\4"));
  EXPECT_THAT(Load(Path()),
              FailsWith("is not a .wick file: it is a zip archive"));
  ASSERT_OK(WriteFileAtomically(Path(), "WICK\r\n\x1a\n\x09"));
  EXPECT_THAT(
      Load(Path()),
      FailsWith("format version 9, and this wick reads up to version 1"));
}

TEST(FileTest, RefusesATensorOutsideItsStorage) {
  const std::string_view storage = "12345678";
  EXPECT_TRUE(
      (HostTensor{DType::kF32, {2}, {1}, 0, storage, {}}).Extent().ok());
  EXPECT_FALSE(
      (HostTensor{DType::kF32, {2}, {1}, 1, storage, {}}).Extent().ok());
  EXPECT_FALSE(
      (HostTensor{DType::kF32, {2}, {-1}, 1, storage, {}}).Extent().ok());
  EXPECT_FALSE(
      (HostTensor{DType::kF32, {INT64_MAX}, {INT64_MAX}, 0, storage, {}})
          .Extent()
          .ok());
}

}  // namespace
}  // namespace wick::ir
