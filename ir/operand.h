#ifndef WICK_IR_OPERAND_H_
#define WICK_IR_OPERAND_H_

#include <complex>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/dtype.h"

namespace wick::ir {

class Value;

struct Device {
  std::string name;
};

// PyTorch's layouts and memory formats.
enum class Format {
  kStrided,
  kContiguous,
  kPreserve,
  kChannelsLast,
  kChannelsLast3d,
};

std::string_view NameOf(Format format);
std::optional<Format> FormatNamed(std::string_view name);

// What a node takes: a value, a constant, or a list of operands. A number in
// the place of a tensor acts as a Python number does in `tensor * 2`.
class Operand {
 public:
  using List = std::vector<Operand>;

  Operand() = default;  // None.
  Operand(Value* value) : data_(value) {}
  Operand(bool value) : data_(value) {}
  Operand(int value) : data_(int64_t{value}) {}
  Operand(int64_t value) : data_(value) {}
  Operand(double value) : data_(value) {}
  Operand(std::complex<double> value) : data_(value) {}
  Operand(std::string value) : data_(std::move(value)) {}
  Operand(const char* value) : data_(std::string(value)) {}
  Operand(DType value) : data_(value) {}
  Operand(Device value) : data_(std::move(value)) {}
  Operand(Format value) : data_(value) {}
  Operand(List items) : data_(std::move(items)) {}
  // Any other pointer would turn into a bool.
  Operand(const void*) = delete;

  // Null if the operand holds something else.
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&data_);
  }
  Value* value() const {
    return As<Value*>() == nullptr ? nullptr : *As<Value*>();
  }
  bool is_none() const { return As<std::monostate>() != nullptr; }
  // Whether it refers to no value, at any depth.
  bool is_constant() const;
  // The number, for a constant int or float.
  std::optional<double> AsReal() const;
  // The numbers, for a list of constant ints.
  std::optional<std::vector<int64_t>> AsInts() const;

  void ForEachValue(absl::FunctionRef<void(Value*)> visit) const;
  // Returns a copy with each value replaced.
  Operand MapValues(absl::FunctionRef<Operand(Value*)> replace) const;

  // The text form, in which `name_of` spells the values.
  std::string ToString(
      absl::FunctionRef<std::string(const Value*)> name_of) const;
  std::string ToString() const;

  // Identity: NaN equals NaN, and 1, 1.0 and true all differ, as do 0.0 and
  // -0.0.
  friend bool operator==(const Operand& a, const Operand& b);

 private:
  std::variant<std::monostate, Value*, bool, int64_t, double,
               std::complex<double>, std::string, DType, Device, Format, List>
      data_;
};

// Free annotations, which passes and files keep. The operands are constants.
using Metadata = std::map<std::string, Operand>;

// `text` as a string literal of the text form.
std::string Quote(std::string_view text);

}  // namespace wick::ir

#endif  // WICK_IR_OPERAND_H_
