#include "frontend/fx/signature.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"

namespace wick::fx {
namespace {

using ir::Operand;
using ir::Type;
using ir::Value;
using enum ir::Primitive;

int64_t Take(std::span<const int64_t>& lengths) {
  return lengths.empty() ? 0 : std::exchange(lengths, lengths.subspan(1))[0];
}

}  // namespace

Signature::Signature(Builder builder, ir::Region& body,
                     const Interface& interface)
    : builder_(std::move(builder)),
      body_(body),
      input_lengths_(interface.inputs),
      result_lengths_(interface.results) {}

Composite Signature::AddInput(const Value& input) {
  return AddInput(input.type(), input.name());
}

Composite Signature::AddInput(const Type& type, const std::string& name) {
  if (type.kind() == Type::Kind::kList && input_lengths_) {
    Composite list = Composite::Items({});
    const int64_t length = Take(*input_lengths_);
    for (int64_t i = 0; i < length; ++i) {
      list.items.push_back(
          AddInput(type.elements()[0], absl::StrCat(name, ".", i)));
    }
    return list;
  }
  const bool is_plain = type.is_tensor() || type.is_number();
  std::vector<Operand> own;
  for (const Type& part : is_plain ? std::vector{type} : PartTypes(type)) {
    Value* input = body_.AddArgument(part);
    input->set_name(name);
    own.emplace_back(input);
    if (type.is_tensor()) CheckTensor(input);
    if (type.kind() == Type::Kind::kInt) CheckInt(input);
    sizes_.Learn(input, part);
  }
  std::span<const Operand> parts = own;
  return FromParts(parts, type);
}

void Signature::CheckTensor(Value* tensor) {
  const Type& type = tensor->type();
  // This checks the rank too. PyTorch cannot trace the assertion's own sizes.
  Operand::List dims;
  for (int d = 0; d < type.rank(); ++d) dims.emplace_back(d);
  builder_.Add(
      ir::NodeKind::kOperator, "aten._assert_tensor_metadata.default",
      {builder_.Same("permute.default", {tensor, dims}), {}, {}, type.dtype()});
  for (int d = 0; d < type.rank(); ++d) {
    const ir::SizeExpr& size = type.sizes()[d];
    if (!sizes_.Knows(size)) continue;
    Value* found = builder_.Add(ir::NodeKind::kPrimitive, "size", {tensor, d})
                       .AddResult(Type::Int());
    builder_.Assert(
        builder_.Compute(kEq, found, sizes_.Compute(builder_, size)),
        absl::StrCat("input '", tensor->name(), "' must have size(", d, ") ",
                     size.constant() ? size.ToString() : "as an earlier one"));
  }
}

void Signature::CheckInt(Value* number) {
  const ir::SizeExpr& size = number->type().int_value();
  const bool is_fixed = sizes_.Knows(size);
  builder_.Assert(
      is_fixed ? builder_.Compute(kEq, number, sizes_.Compute(builder_, size))
               : builder_.Compute(kEq, builder_.Compute(kMod, number, 1), 0),
      absl::StrCat("input '", number->name(), "' must be ",
                   is_fixed ? size.ToString() : "an int"));
}

void Signature::AddResult(const Composite& value, const Type& type,
                          std::vector<Operand>& results) {
  const bool is_list = type.kind() == Type::Kind::kList;
  if (!result_lengths_ || (!is_list && type.kind() != Type::Kind::kOptional)) {
    const std::vector<Operand> parts = PartsOf(builder_, value, type);
    results.insert(results.end(), parts.begin(), parts.end());
    return;
  }
  const Type& item = type.elements()[0];
  const int64_t length = Take(*result_lengths_);
  auto message = [&](std::string_view why) {
    return ir::Diagnostic(
        "this call gives a result of another structure than the example did",
        builder_.origin, why,
        "export the program with an example like this call, or use to_fx()");
  };
  if (is_list) {
    builder_.Assert(builder_.Compute(kEq, LengthOf(value), length),
                    message(absl::StrCat("a list had ", length, " items")));
    for (int64_t i = 0; i < length; ++i)
      AddResult(ItemAt(builder_, value, i, item), item, results);
    return;
  }
  const std::vector<Operand> own = PartsOf(builder_, value, type);
  builder_.Assert(length > 0 ? own[0] : builder_.Compute(kNot, own[0]),
                  message(length > 0 ? "it was not None" : "it was None"));
  std::span<const Operand> parts = std::span(own).subspan(1);
  if (length > 0) AddResult(FromParts(parts, item), item, results);
}

}  // namespace wick::fx
