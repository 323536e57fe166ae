#include "ir/text_reader.h"

#include <algorithm>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "ir/primitive.h"
#include "ir/support/files.h"
#include "ir/verifier.h"

namespace wick::ir {
namespace {

bool IsWordCharacter(char c) {
  return absl::ascii_isalnum(c) || c == '_' || c == '.';
}

// The length of the token at the start of `text`, which is not empty.
size_t TokenLength(std::string_view text) {
  size_t end = 1;
  if (text[0] == '"') {
    while (end < text.size() && text[end] != '"' && text[end] != '\n') {
      end += text[end] == '\\' ? 2 : 1;
    }
    return std::min(end + 1, text.size());
  }
  if (text.starts_with("->") || text.starts_with("==")) return 2;
  if (!IsWordCharacter(text[0]) && text[0] != '%' && text[0] != '@') return 1;
  auto is_exponent_sign = [&] {
    return absl::ascii_isdigit(text[0]) && text[end - 1] == 'e' &&
           (text[end] == '-' || text[end] == '+');
  };
  while (end < text.size() &&
         (IsWordCharacter(text[end]) || is_exponent_sign())) {
    ++end;
  }
  return end;
}

}  // namespace

TextReader::TextReader(std::string_view text)
    : text_(WithoutByteOrderMark(text)) {
  Advance();
}

TextReader::Nesting::Nesting(TextReader& reader) : reader_(reader) {
  if (++reader.depth_ > kMaxNesting) {
    reader.Fail(absl::StrCat("nesting is deeper than ", kMaxNesting));
  }
}

void TextReader::Advance() {
  position_ += token_.size();
  while (position_ < text_.size()) {
    if (absl::ascii_isspace(text_[position_])) {
      ++position_;
    } else if (text_.substr(position_).starts_with("//")) {
      position_ = std::min(text_.find('\n', position_), text_.size());
    } else {
      break;
    }
  }
  std::string_view rest = text_.substr(position_);
  token_ = rest.substr(0, rest.empty() ? 0 : TokenLength(rest));
}

void TextReader::Fail(std::string_view message) {
  if (!status_.ok()) return;
  std::string_view before = text_.substr(0, position_);
  status_ = absl::InvalidArgumentError(absl::StrCat(
      "line ", std::ranges::count(before, '\n') + 1, ", column ",
      before.size() - (before.rfind('\n') + 1) + 1, ": ", message));
  position_ = text_.size();
  token_ = {};
}

void TextReader::FailExpecting(std::string_view what) {
  Fail(absl::StrCat("expected ", what, ", found ",
                    AtEnd() ? "the end" : Quote(token_.substr(0, 40))));
}

std::string_view TextReader::Take() {
  std::string_view taken = token_;
  Advance();
  return taken;
}

bool TextReader::Accept(std::string_view token) {
  if (token_ != token) return false;
  Advance();
  return true;
}

void TextReader::Expect(std::string_view token) {
  if (!Accept(token)) FailExpecting(absl::StrCat("'", token, "'"));
}

void TextReader::ReadUntil(std::string_view close,
                           absl::FunctionRef<void()> read_item) {
  if (Accept(close)) return;
  do {
    read_item();
  } while (Accept(","));
  Expect(close);
}

std::string TextReader::ReadString() {
  std::string text;
  if (token_.size() < 2 || !token_.starts_with('"') || !token_.ends_with('"') ||
      !absl::CUnescape(token_.substr(1, token_.size() - 2), &text)) {
    FailExpecting("a string");
  }
  Advance();
  return text;
}

Operand TextReader::ReadNumber() {
  std::string text = Accept("-") ? "-" : "";
  text += token_;
  Operand number;
  if (text.find_first_of(".en") == text.npos) {
    if (int64_t value; absl::SimpleAtoi(text, &value)) number = value;
  } else if (double value; absl::SimpleAtod(text, &value)) {
    number = value;
  }
  if (number.is_none()) FailExpecting("a value or a constant");
  Advance();
  return number;
}

int64_t TextReader::ReadInt() {
  const Operand number = ReadNumber();
  if (number.As<int64_t>() != nullptr) return *number.As<int64_t>();
  Fail("expected an int before this");
  return 0;
}

DType TextReader::ReadDType() {
  std::optional<DType> dtype = DTypeNamed(token_);
  if (!dtype) FailExpecting("a type");
  Advance();
  return dtype.value_or(DType::kF32);
}

SizeExpr TextReader::ReadSizeFactor() {
  const Nesting nesting(*this);
  if (Accept("?")) return SizeExpr::Unknown();
  if (Accept("-")) return ReadSizeFactor() * -1;
  if (AtEnd() || !IsWordCharacter(token_[0])) FailExpecting("a size");
  if (AtEnd() || absl::ascii_isdigit(token_[0])) return ReadInt();
  const std::string name(Take());
  if (!Accept("(")) return SizeExpr::Symbol(name);
  SizeExpr operands[2];
  operands[0] = ReadSize();
  Expect(",");
  operands[1] = ReadSize();
  std::optional<Primitive> function = PrimitiveNamed(name);
  if (!function) Fail(absl::StrCat("sizes have no function '", name, "'"));
  Expect(")");
  return Evaluate(function.value_or(Primitive::kAdd), operands);
}

SizeExpr TextReader::ReadSizeProduct() {
  SizeExpr product = ReadSizeFactor();
  while (Accept("*")) product = product * ReadSizeFactor();
  return product;
}

SizeExpr TextReader::ReadSize() {
  SizeExpr sum = ReadSizeProduct();
  // A minus sign is read as part of the factor after it.
  while (Accept("+") || token_ == "-") sum = sum + ReadSizeProduct();
  return sum;
}

Type TextReader::ReadType() {
  const Nesting nesting(*this);
  if (Accept("none")) return Type::None();
  if (Accept("float")) return Type::Float();
  if (Accept("tensor")) return Type::AnyTensor();
  if (Accept("int")) {
    if (!Accept("(")) return Type::Int();
    Type type = Type::Int(ReadSize());
    Expect(")");
    return type;
  }
  if (token_ == "optional" || token_ == "list") {
    const bool is_list = Take() == "list";
    Expect("<");
    Type element = ReadType();
    Expect(">");
    return is_list ? Type::List(element) : Type::Optional(element);
  }
  if (Accept("tuple")) {
    std::vector<Type> elements;
    Expect("<");
    ReadUntil(">", [&] { elements.push_back(ReadType()); });
    return Type::Tuple(std::move(elements));
  }
  const DType dtype = ReadDType();
  if (dtype == DType::kBool && token_ != "[") return Type::Bool();
  std::vector<SizeExpr> sizes;
  Expect("[");
  ReadUntil("]", [&] { sizes.push_back(ReadSize()); });
  return Type::Tensor(dtype, std::move(sizes),
                      Accept("on") ? ReadString() : "cpu");
}

Operand TextReader::ReadOperand(absl::FunctionRef<Operand()> read_value) {
  const Nesting nesting(*this);
  if (PeekStartsWith('%')) return read_value();
  if (PeekStartsWith('"')) return ReadString();
  if (Accept("none")) return {};
  if (token_ == "true" || token_ == "false") return Take() == "true";
  if (DTypeNamed(token_)) return ReadDType();
  if (FormatNamed(token_)) return *FormatNamed(Take());
  if (Accept("[")) {
    Operand::List items;
    ReadUntil("]", [&] { items.push_back(ReadOperand(read_value)); });
    return items;
  }
  if (Accept("device")) {
    Expect("(");
    Device device{ReadString()};
    Expect(")");
    return device;
  }
  if (Accept("complex")) {
    Expect("(");
    const double real = ReadNumber().AsReal().value_or(0);
    Expect(",");
    const double imaginary = ReadNumber().AsReal().value_or(0);
    Expect(")");
    return std::complex<double>(real, imaginary);
  }
  return ReadNumber();
}

Operand TextReader::ReadConstant() {
  return ReadOperand([&] {
    FailExpecting("a constant");
    return Operand();
  });
}

Tree TextReader::ReadTree() {
  const Nesting nesting(*this);
  const bool any_order = Accept("unordered");
  std::optional<Tree::Kind> kind = TreeKindNamed(token_);
  if (!kind) return Tree::Constant(ReadConstant());
  Advance();
  Tree tree = Tree::Of(*kind);
  tree.any_order = any_order;
  if (Accept("<")) {
    tree.class_name = ReadString();
    if (Accept(",")) tree.constant = ReadConstant();
    Expect(">");
  }
  if (tree.kind == Tree::Kind::kEnum) {
    Expect("(");
    tree.constant = ReadString();
    Expect(")");
  } else if (tree.is_container()) {
    Expect("(");
    ReadUntil(")", [&] {
      Tree child = ReadTree();
      if (child.kind == Tree::Kind::kConstant && Accept(":")) {
        tree.keys.push_back(child.constant);
        child = ReadTree();
      }
      tree.children.push_back(std::move(child));
    });
  }
  return tree;
}

}  // namespace wick::ir
