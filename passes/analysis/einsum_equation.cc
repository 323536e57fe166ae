#include "passes/analysis/einsum_equation.h"

#include <algorithm>
#include <string>
#include <string_view>

#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/operators.h"

namespace wick::analysis {
namespace {

// An ellipsis is one dot here, and stands for `spread` dimensions.
std::vector<int> SubscriptsOf(std::string_view term, int spread) {
  std::vector<int> subscripts;
  for (const unsigned char letter : term) {
    for (int i = letter == '.' ? spread : 1; i > 0; --i) {
      subscripts.push_back(letter == '.' ? -i : letter);
    }
  }
  return subscripts;
}

std::string ImpliedResult(const std::string& inputs) {
  std::string letters = inputs;
  std::erase_if(letters, [&](char letter) {
    return letter == ',' || letter == '.' ||
           std::ranges::count(inputs, letter) > 1;
  });
  std::ranges::sort(letters);
  return "." + letters;
}

}  // namespace

std::optional<Equation> EquationOf(const ir::Node& einsum) {
  const auto* text = ir::ArgumentOf(einsum, "equation").As<std::string>();
  const auto* tensors =
      ir::ArgumentOf(einsum, "tensors").As<ir::Operand::List>();
  if (text == nullptr || tensors == nullptr) return std::nullopt;
  const std::string plain =
      absl::StrReplaceAll(*text, {{"...", "."}, {" ", ""}});
  const std::vector<std::string> sides = absl::StrSplit(plain, "->");
  const std::vector<std::string> terms = absl::StrSplit(sides[0], ',');
  if (terms.size() != tensors->size()) return std::nullopt;
  Equation equation;
  int widest = 0;
  for (size_t i = 0; i < terms.size(); ++i) {
    const ir::Value* tensor = (*tensors)[i].value();
    if (tensor == nullptr) return std::nullopt;
    const int rank = tensor->type().rank();
    const int spread = rank + 1 - static_cast<int>(terms[i].size());
    equation.terms.push_back({(*tensors)[i], SubscriptsOf(terms[i], spread)});
    if (equation.terms.back().subscripts.size() != rank) return std::nullopt;
    if (std::ranges::count(terms[i], '.') > 0)
      widest = std::max(widest, spread);
  }
  equation.result = SubscriptsOf(
      sides.size() > 1 ? sides[1] : ImpliedResult(sides[0]), widest);
  return equation;
}

}  // namespace wick::analysis
