#include "runtime/plan/sweep.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "runtime/plan/threads.h"

namespace wick::plan {
namespace {

using simd::Function;

constexpr int64_t kBlock = 1024;  // Elements.

// Where an operand or a result is, within one block.
struct Place {
  enum class Kind : uint8_t { kMemory, kRegister, kNumber };

  Kind kind = Kind::kNumber;
  int index = 0;  // Of a stream or a register.
  float number = 0;
  int64_t stride = 0;
  int64_t step = 0;
};

struct Instruction {
  Function function;
  bool is_per_row;
  bool is_flat;  // All its rows can be taken as one.
  int operand_count;
  Place result;
  std::array<Place, 3> operands;
};

// A tensor in memory, with a stride for each dimension of the sweep.
struct Stream {
  Address address;
  Dims strides;
  int64_t element_size;
};

struct Sweep {
  void RunBlock(const Memory& memory, int64_t block, float* registers) const {
    const size_t rank = sizes.size();
    Dims start(rank);
    for (size_t d = rank; d-- > 0;) {
      const int64_t extent = d + 1 == rank   ? block_columns
                             : d + 2 == rank ? block_rows
                                             : 1;
      const int64_t count = counts[d];
      if (count == 1) continue;
      start[d] = block % count * extent;
      block /= count;
    }
    const int64_t rows =
        std::min(block_rows, sizes[rank - 2] - start[rank - 2]);
    const int64_t columns =
        std::min(block_columns, sizes.back() - start.back());
    std::array<char*, 4 * kLongestChain> corners;
    for (size_t i = 0; i < streams.size(); ++i) {
      const Stream& stream = streams[i];
      int64_t offset = stream.address.offset;
      for (size_t d = 0; d < rank; ++d) offset += start[d] * stream.strides[d];
      corners[i] = static_cast<char*>(memory.buffers[stream.address.buffer]) +
                   offset * stream.element_size;
    }
    auto locate = [&](const Place& place) -> simd::Rows {
      void* data = const_cast<float*>(&place.number);
      if (place.kind == Place::Kind::kMemory) data = corners[place.index];
      if (place.kind == Place::Kind::kRegister) {
        data = registers + place.index * register_size;
      }
      return {data, place.stride, place.step};
    };
    for (const Instruction& instruction : instructions) {
      simd::Rows operands[3];
      for (int i = 0; i < instruction.operand_count; ++i) {
        operands[i] = locate(instruction.operands[i]);
      }
      const int64_t width = instruction.is_per_row ? 1 : columns;
      simd::Apply(instruction.function, instruction.is_flat ? 1 : rows,
                  instruction.is_flat ? rows * width : width,
                  locate(instruction.result), operands);
    }
  }

  void operator()(const Memory& memory) const {
    constexpr int64_t kBlocksPerTask = 4;
    const int64_t share = blocks >= 16 * kBlocksPerTask ? kBlocksPerTask : 1;
    ForEachTask(memory.threads, DivideUp(blocks, share), cycles,
                [&](int64_t task, int thread) {
                  const int64_t end = std::min(blocks, (task + 1) * share);
                  for (int64_t block = task * share; block < end; ++block) {
                    RunBlock(memory, block, memory.scratch(thread));
                  }
                });
  }

  Dims sizes;   // At least two: a block is a part of the last two.
  Dims counts;  // Of blocks, along each.
  int64_t block_rows = 1;
  int64_t block_columns = 1;
  int64_t blocks = 1;
  int64_t register_size = 0;
  double cycles = 0;
  std::vector<Stream> streams;
  std::vector<Instruction> instructions;
};

// For each element, with vectors of eight.
double CyclesOf(Function function) {
  using enum Function;
  const bool is_costly = (function >= kSqrt && function <= kSigmoid) ||
                         (function >= kSilu && function <= kGeluTanh);
  return is_costly ? 2 : 0.25;
}

class SweepCompiler {
 public:
  explicit SweepCompiler(const Chain& chain) : chain_(chain) {}

  Step Compile() {
    FindValues();
    OrderDimensions();
    ChooseBlocks();
    for (size_t i = 0; i < values_.size(); ++i) Translate(i);
    Step step;
    for (const Stream& stream : sweep_.streams) {
      step.buffers.push_back(stream.address.buffer);
    }
    step.scratch = registers_ * sweep_.register_size;
    step.run = std::move(sweep_);
    return step;
  }

 private:
  // What one operation makes.
  struct Value {
    int stream = -1;  // If it is stored.
    // For each operand: the operation that made it, or else its stream, or
    // neither for a number.
    std::array<int, 3> makers = {-1, -1, -1};
    std::array<int, 3> streams = {-1, -1, -1};
    size_t last_reader = 0;
    Place place;
  };

  int StreamFor(const Access& access, int64_t element_size) {
    std::vector<Stream>& streams = sweep_.streams;
    const auto found = std::ranges::find_if(streams, [&](const Stream& stream) {
      return stream.address == access.address &&
             stream.strides == access.strides;
    });
    if (found != streams.end()) return found - streams.begin();
    streams.push_back({access.address, access.strides, element_size});
    return streams.size() - 1;
  }

  void FindValues() {
    for (const Pointwise* operation : chain_.operations) {
      const size_t index = values_.size();
      Value value{.last_reader = index};
      if (chain_.is_stored[index]) {
        value.stream = StreamFor(operation->result, sizeof(float));
        if (leader_ < 0) leader_ = value.stream;
      }
      for (size_t i = 0; i < operation->operands.size(); ++i) {
        const Access& operand = operation->operands[i];
        if (operand.address.buffer < 0) continue;
        int maker = static_cast<int>(index) - 1;
        while (maker >= 0 &&
               !chain_.operations[maker]->result.SameAs(operand)) {
          --maker;
        }
        value.makers[i] = maker;
        if (maker >= 0) {
          values_[maker].last_reader = index;
        } else {
          value.streams[i] = StreamFor(
              operand,
              operation->function == Function::kFromBool ? 1 : sizeof(float));
        }
      }
      values_.push_back(value);
    }
  }

  // Follows the memory of the first result, and merges what can be one loop.
  void OrderDimensions() {
    const Dims& sizes = chain_.operations[0]->sizes;
    const int64_t free = std::ssize(sizes) - chain_.has_rows;
    Dims order;
    for (int64_t d = 0; d < free; ++d) {
      if (sizes[d] > 1) order.push_back(d);
    }
    if (leader_ >= 0) {
      const Dims& strides = sweep_.streams[leader_].strides;
      std::ranges::sort(order, std::greater(),
                        [&](int64_t d) { return std::pair(strides[d], -d); });
    }
    if (chain_.has_rows) order.push_back(free);
    Dims inner_dims;  // The fastest of those in each merged dimension.
    for (int64_t d : order) {
      const bool merges =
          !inner_dims.empty() && d != free &&
          std::ranges::all_of(sweep_.streams, [&](const Stream& stream) {
            return stream.strides[inner_dims.back()] ==
                   stream.strides[d] * sizes[d];
          });
      if (merges) {
        sweep_.sizes.back() *= sizes[d];
        inner_dims.back() = d;
      } else {
        sweep_.sizes.push_back(sizes[d]);
        inner_dims.push_back(d);
      }
    }
    if (!chain_.has_rows) AvoidShortRows(inner_dims);
    const size_t added = 2 - std::min<size_t>(inner_dims.size(), 2);
    sweep_.sizes.insert(sweep_.sizes.begin(), added, 1);
    for (Stream& stream : sweep_.streams) {
      Dims strides(added, 0);
      for (int64_t d : inner_dims) strides.push_back(stream.strides[d]);
      stream.strides = std::move(strides);
    }
  }

  // Gathering along a longer dimension beats vectors that are mostly empty.
  void AvoidShortRows(Dims& inner_dims) {
    constexpr int64_t kShort = 8, kLong = 32;
    Dims& sizes = sweep_.sizes;
    if (sizes.empty() || sizes.back() >= kShort) return;
    for (size_t d = sizes.size(); d-- > 0;) {
      if (sizes[d] < kLong) continue;
      for (Dims* dims : {&sizes, &inner_dims}) {
        std::rotate(dims->begin() + d, dims->begin() + d + 1, dims->end());
      }
      return;
    }
  }

  void ChooseBlocks() {
    const Dims& sizes = sweep_.sizes;
    const int64_t rows = sizes[sizes.size() - 2], columns = sizes.back();
    // Where rows are read across, a line of memory should serve several.
    const bool transposes =
        std::ranges::any_of(sweep_.streams, [&](const Stream& stream) {
          return stream.strides.back() > 1 &&
                 stream.strides[sizes.size() - 2] == 1;
        });
    sweep_.block_columns =
        chain_.has_rows
            ? columns
            : std::min(columns,
                       kBlock / (transposes ? std::min<int64_t>(rows, 16) : 1) /
                           16 * 16);
    sweep_.block_rows =
        std::clamp<int64_t>(kBlock / sweep_.block_columns, 1, rows);
    sweep_.register_size =
        RoundUp(sweep_.block_rows * sweep_.block_columns, 16);
    sweep_.counts = sizes;
    sweep_.counts.back() = DivideUp(columns, sweep_.block_columns);
    sweep_.counts[sizes.size() - 2] = DivideUp(rows, sweep_.block_rows);
    for (int64_t count : sweep_.counts) sweep_.blocks *= count;
    for (int64_t size : sizes) elements_ *= size;
  }

  Place InMemory(int stream) const {
    const Dims& strides = sweep_.streams[stream].strides;
    return {Place::Kind::kMemory, stream, 0, strides[strides.size() - 2],
            strides.back()};
  }

  Place NewRegister(bool is_per_row) {
    if (spare_.empty()) spare_.push_back(registers_++);
    const int index = spare_.back();
    spare_.pop_back();
    return {Place::Kind::kRegister, index, 0,
            is_per_row ? 1 : sweep_.block_columns, is_per_row ? 0 : 1};
  }

  void Free(const Place& place) {
    if (place.kind == Place::Kind::kRegister) spare_.push_back(place.index);
  }

  void Emit(Function function, bool is_per_row, const Place& result,
            std::span<const Place> operands) {
    Instruction instruction{function, is_per_row,
                            false,    static_cast<int>(operands.size()),
                            result,   {}};
    std::ranges::copy(operands, instruction.operands.begin());
    const int64_t width = is_per_row ? 1 : sweep_.block_columns;
    auto is_flat = [&](const Place& place) {
      return place.stride == place.step * width;
    };
    if (width == 1) instruction.result.step = 1;
    instruction.is_flat = !simd::IsReduction(function) &&
                          (is_per_row || width == sweep_.sizes.back()) &&
                          is_flat(instruction.result) &&
                          std::ranges::all_of(operands, is_flat);
    sweep_.instructions.push_back(instruction);
    if (!is_per_row) sweep_.cycles += elements_ * CyclesOf(function);
  }

  void Translate(size_t index) {
    const Pointwise& operation = *chain_.operations[index];
    const Function function = operation.function;
    Value& value = values_[index];
    const bool is_per_row = operation.sizes != chain_.operations[0]->sizes;
    const bool is_narrow = is_per_row || sweep_.block_columns == 1;
    absl::InlinedVector<Place, 3> operands, copies;
    bool may_stand_still = simd::IsBinary(function);
    for (size_t i = 0; i < operation.operands.size(); ++i) {
      Place place{.number = operation.operands[i].number};
      if (value.makers[i] >= 0) place = values_[value.makers[i]].place;
      if (value.streams[i] >= 0) place = InMemory(value.streams[i]);
      if (is_narrow) place.step = place.kind == Place::Kind::kNumber ? 0 : 1;
      const bool suits =
          place.step == 1 || function <= Function::kFromBool ||
          (place.step == 0 && std::exchange(may_stand_still, false));
      if (!suits) {
        Emit(Function::kCopy, is_per_row,
             copies.emplace_back(NewRegister(is_per_row)), {&place, 1});
        place = copies.back();
        place.step = 1;
      }
      operands.push_back(place);
    }
    const bool gives_per_row = is_per_row || simd::IsReduction(function);
    const bool is_direct =
        value.stream >= 0 &&
        (gives_per_row || is_narrow || function == Function::kCopy ||
         InMemory(value.stream).step == 1);
    value.place =
        is_direct ? InMemory(value.stream) : NewRegister(gives_per_row);
    Emit(function, is_per_row, value.place, operands);
    if (value.stream >= 0 && !is_direct) {
      Emit(Function::kCopy, false, InMemory(value.stream), {&value.place, 1});
    }
    for (const Place& copy : copies) Free(copy);
    for (size_t i = 0; i <= index; ++i) {
      if (values_[i].last_reader == index) Free(values_[i].place);
    }
  }

  const Chain& chain_;
  absl::InlinedVector<Value, 16> values_;
  Sweep sweep_;
  int leader_ = -1;
  double elements_ = 1;
  int registers_ = 0;
  absl::InlinedVector<int, 8> spare_;
};

}  // namespace

Step MakeSweep(const Chain& chain) { return SweepCompiler(chain).Compile(); }

}  // namespace wick::plan
