#include "ir/file.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "absl/crc/crc32c.h"
#include "absl/strings/str_cat.h"
#include "google/protobuf/io/coded_stream.h"
#include "ir/program_proto.h"
#include "ir/support/files.h"
#include "ir/support/foreign_formats.h"
#include "ir/support/resident_pages.h"
#include "ir/support/status_macros.h"
#include "ir/unsafe_operators.h"
#include "ir/verifier.h"

namespace wick::ir {
namespace {

static_assert(std::endian::native == std::endian::little);

// The line ends show up a transfer in text mode.
constexpr std::string_view kMagic = "WICK\r\n\x1a\n";
constexpr size_t kAlignment = 64;
// Each level of regions is two levels of messages, and so is each of lists.
constexpr int kMaxMessageDepth = 4 * kMaxNesting + 16;

// About three million nodes.
constexpr size_t kMaxGraphBytes = size_t{256} << 20;

struct Header {
  char magic[8];
  uint32_t version;
  uint32_t graph_crc32c;
  uint64_t graph_size;
};

size_t AlignUp(size_t size) {
  return (size + kAlignment - 1) / kAlignment * kAlignment;
}

uint32_t Checksum(std::string_view bytes) {
  return static_cast<uint32_t>(absl::ComputeCrc32c(bytes));
}

// The part of one storage that weights cover. Views of it stay views.
struct Block {
  HostTensor holder;
  size_t begin = SIZE_MAX;
  size_t end = 0;

  std::string_view bytes() const {
    return begin < end ? holder.storage.substr(begin, end - begin) : "";
  }
};

absl::StatusOr<std::vector<Block>> PlaceWeights(const Program& program,
                                                file::Program& proto) {
  std::vector<Block> blocks;
  absl::flat_hash_map<std::pair<const void*, size_t>, size_t> block_of_storage;
  for (file::Weight& entry : *proto.mutable_weights()) {
    const Weight& weight = program.weights.at(entry.name());
    if (weight.data == nullptr) continue;
    WICK_ASSIGN_OR_RETURN(HostTensor tensor, weight.data->ToHost());
    WICK_ASSIGN_OR_RETURN(std::string_view extent, tensor.Extent());
    auto [found, is_new] = block_of_storage.try_emplace(
        {tensor.storage.data(), tensor.storage.size()}, blocks.size());
    if (is_new) blocks.push_back({tensor});
    Block& block = blocks[found->second];
    if (!extent.empty()) {
      const size_t begin = extent.data() - tensor.storage.data();
      block.begin = std::min(block.begin, begin / kAlignment * kAlignment);
      block.end = std::max(block.end, begin + extent.size());
    }
    entry.set_block(found->second);
    entry.set_offset(extent.empty() ? 0 : tensor.offset);
    entry.mutable_strides()->Assign(tensor.strides.begin(),
                                    tensor.strides.end());
  }
  for (file::Weight& entry : *proto.mutable_weights()) {
    if (entry.offset() == 0) continue;
    const DType dtype = program.weights.at(entry.name()).type.dtype();
    entry.set_offset(entry.offset() -
                     blocks[entry.block()].begin / ByteWidthOf(dtype));
  }
  size_t offset = 0;
  for (const Block& block : blocks) {
    file::Block& entry = *proto.add_blocks();
    entry.set_offset(offset);
    entry.set_size(block.bytes().size());
    entry.set_crc32c(Checksum(block.bytes()));
    ReleaseMappedPages(block.bytes());
    offset = AlignUp(offset + block.bytes().size());
  }
  return blocks;
}

absl::Status Damage(std::string_view what) { return absl::DataLossError(what); }

absl::Status CheckBlock(const MappedFile& file, std::string_view bytes,
                        uint32_t expected) {
  constexpr size_t kChunk = size_t{8} << 20;
  absl::crc32c_t crc{0};
  for (size_t at = 0; at < bytes.size(); at += kChunk) {
    crc = absl::ExtendCrc32c(crc, bytes.substr(at, kChunk));
    file.Evict(bytes.substr(at, kChunk));
  }
  if (static_cast<uint32_t>(crc) == expected) return absl::OkStatus();
  return Damage("the weights do not match their checksum");
}

absl::Status BindWeights(const file::Program& proto,
                         const std::shared_ptr<MappedFile>& file,
                         std::string_view data, const LoadOptions& options,
                         Program& program) {
  std::vector<std::string_view> blocks;
  size_t end = 0;
  for (const file::Block& block : proto.blocks()) {
    if (block.offset() % kAlignment != 0 || block.offset() > data.size() ||
        block.size() > data.size() - block.offset()) {
      return Damage("it ends before its weights do");
    }
    // Or a small file could have the same bytes checked without end.
    if (block.offset() < end) return Damage("its weights overlap");
    end = block.offset() + block.size();
    blocks.push_back(data.substr(block.offset(), block.size()));
    if (options.check_weights) {
      WICK_RETURN_IF_ERROR(CheckBlock(*file, blocks.back(), block.crc32c()));
    }
  }
  for (const file::Weight& entry : proto.weights()) {
    if (!entry.has_block()) continue;
    if (entry.block() >= blocks.size()) return Damage("a weight has no data");
    Weight& weight = program.weights.at(entry.name());
    HostTensor tensor{weight.type.dtype(),
                      *weight.type.StaticSizes(),
                      {entry.strides().begin(), entry.strides().end()},
                      entry.offset(),
                      blocks[entry.block()],
                      file};
    WICK_RETURN_IF_ERROR(tensor.Extent().status());
    weight.data = MakeWeightData(std::move(tensor));
  }
  return absl::OkStatus();
}

absl::StatusOr<Program> ReadBody(const std::shared_ptr<MappedFile>& file,
                                 const Header& header,
                                 const LoadOptions& options) {
  const std::string_view bytes = file->bytes();
  if (header.graph_size > kMaxGraphBytes) {
    return Damage(absl::StrCat("its graph claims ", header.graph_size,
                               " bytes, and the limit is ", kMaxGraphBytes));
  }
  if (AlignUp(sizeof header + header.graph_size) > bytes.size()) {
    return Damage("it ends before its graph does");
  }
  const std::string_view graph = bytes.substr(sizeof header, header.graph_size);
  if (header.version == 0 || Checksum(graph) != header.graph_crc32c) {
    return Damage("the graph does not match its checksum");
  }
  google::protobuf::io::CodedInputStream stream(
      reinterpret_cast<const uint8_t*>(graph.data()),
      static_cast<int>(graph.size()));
  stream.SetRecursionLimit(kMaxMessageDepth);
  file::Program proto;
  if (!proto.ParseFromCodedStream(&stream)) {
    return Damage("the graph cannot be decoded");
  }
  WICK_ASSIGN_OR_RETURN(Program program, FromProto(proto));
  WICK_RETURN_IF_ERROR(BindWeights(
      proto, file, bytes.substr(AlignUp(sizeof header + graph.size())), options,
      program));
  return program;
}

std::string DescribeOtherFormat(std::string_view bytes) {
  if (bytes.starts_with("PK")) {
    return ": it is a zip archive. If it is a .pt2 file, read it with "
           "wick::LoadProgram, from frontend/pt2/load.h, and give the program "
           "to Module::Create; otherwise make a .wick file with wick.capture";
  }
  const std::string_view guess = GuessFormat(bytes);
  return guess.empty() ? "" : absl::StrCat(": ", guess);
}

}  // namespace

absl::Status Save(const Program& program, const std::string& path) {
  WICK_RETURN_IF_ERROR(Verify(program));
  file::Program proto = ToProto(program);
  WICK_ASSIGN_OR_RETURN(std::vector<Block> blocks,
                        PlaceWeights(program, proto));
  std::string graph;
  if (proto.ByteSizeLong() > kMaxGraphBytes ||
      !proto.SerializeToString(&graph)) {
    return absl::ResourceExhaustedError(
        absl::StrCat("the graph is larger than the ", kMaxGraphBytes,
                     " bytes that a file may hold"));
  }
  Header header{{}, kFormatVersion, Checksum(graph), graph.size()};
  std::ranges::copy(kMagic, header.magic);
  graph.insert(0, reinterpret_cast<const char*>(&header), sizeof header);
  graph.resize(AlignUp(graph.size()));
  return WriteFileAtomically(path, [&](const AppendBytes& append) {
    WICK_RETURN_IF_ERROR(append(graph));
    size_t padding = 0;
    for (const Block& block : blocks) {
      WICK_RETURN_IF_ERROR(append(std::string(padding, '\0')));
      WICK_RETURN_IF_ERROR(append(block.bytes()));
      ReleaseMappedPages(block.bytes());
      padding = AlignUp(block.bytes().size()) - block.bytes().size();
    }
    return absl::OkStatus();
  });
}

absl::StatusOr<Program> Load(const std::string& path,
                             const LoadOptions& options) {
  WICK_ASSIGN_OR_RETURN(auto file, MappedFile::Open(path));
  const std::string_view bytes = file->bytes();
  if (!bytes.starts_with(kMagic)) {
    return absl::InvalidArgumentError(absl::StrCat(
        "'", path, "' is not a .wick file", DescribeOtherFormat(bytes)));
  }
  Header header = {};
  std::memcpy(&header, bytes.data(), std::min(sizeof header, bytes.size()));
  if (header.version > kFormatVersion) {
    return absl::FailedPreconditionError(
        absl::StrCat("'", path, "' has format version ", header.version,
                     ", and this wick reads up to version ", kFormatVersion,
                     "; upgrade wick"));
  }
  absl::StatusOr<Program> program = ReadBody(file, header, options);
  if (!program.ok()) {
    return Damage(
        absl::StrCat("'", path, "' is damaged: ", program.status().message()));
  }
  if (!options.allow_unsafe_operators)
    WICK_RETURN_IF_ERROR(RefuseUnsafeOperators(*program));
  return program;
}

}  // namespace wick::ir
