#ifndef WICK_RUNTIME_PLAN_SYMBOL_H_
#define WICK_RUNTIME_PLAN_SYMBOL_H_

#include <optional>
#include <utility>
#include <variant>
#include <vector>

#include "ir/operand.h"
#include "runtime/plan/view.h"

namespace wick::plan {

// Whatever a slot of the interpreter's frame holds when the plan starts.
struct Slot {
  int number;
};

// One of the program's weights. Its view has no buffer yet.
struct Weight {
  int number;
  const void* data;
  View view;
};

// What planning knows of a value.
class Symbol {
 public:
  using List = std::vector<Symbol>;

  Symbol() = default;  // Nothing that a plan can use.
  Symbol(ir::Operand constant) : data_(std::move(constant)) {}
  Symbol(View view) : data_(std::move(view)) {}
  Symbol(List items) : data_(std::move(items)) {}
  Symbol(Slot slot) : data_(slot) {}
  Symbol(const Weight* weight) : data_(weight) {}
  template <typename T>
  Symbol(std::optional<T> maybe) {
    if (maybe) data_ = *std::move(maybe);
  }

  explicit operator bool() const { return data_.index() != 0; }

  // Each is null if the symbol holds something else.
  template <typename T>
  const T* As() const {
    return std::get_if<T>(&data_);
  }
  template <typename T>
  const T* Constant() const {
    return As<ir::Operand>() ? As<ir::Operand>()->As<T>() : nullptr;
  }
  List* list() { return std::get_if<List>(&data_); }
  // Empty tensors are left to LibTorch.
  const View* tensor() const {
    return As<View>() && As<View>()->count() > 0 ? As<View>() : nullptr;
  }
  const View* floats() const {
    return tensor() && As<View>()->is_float() ? As<View>() : nullptr;
  }
  std::optional<double> real() const {
    return As<ir::Operand>() ? As<ir::Operand>()->AsReal() : std::nullopt;
  }
  bool is_none() const { return Constant<std::monostate>() != nullptr; }

  // For arguments whose schema gives them this type.
  bool flag() const { return std::get<ir::Operand>(data_) == true; }
  int64_t integer() const { return *Constant<int64_t>(); }
  Dims dims() const {
    Dims numbers;
    for (const Symbol& item : std::get<List>(data_)) {
      numbers.push_back(item.integer());
    }
    return numbers;
  }

 private:
  std::variant<std::monostate, ir::Operand, View, List, Slot, const Weight*>
      data_;
};

}  // namespace wick::plan

#endif  // WICK_RUNTIME_PLAN_SYMBOL_H_
