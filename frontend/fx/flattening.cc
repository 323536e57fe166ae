#include <algorithm>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_cat.h"
#include "frontend/fx/buffers.h"
#include "frontend/fx/composites.h"
#include "frontend/fx/joined_lists.h"
#include "frontend/fx/known_sizes.h"
#include "frontend/fx/room.h"
#include "frontend/fx/sharing.h"
#include "frontend/fx/signature.h"
#include "frontend/fx/stages.h"
#include "ir/diagnostic.h"
#include "ir/operators.h"
#include "ir/support/status_macros.h"

namespace wick::fx {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Operand;
using ir::Type;
using ir::Value;
using Kind = Composite::Kind;
using enum ir::Primitive;

absl::Status Refuse(const ir::Origin& origin, std::string_view why,
                    std::string_view fix) {
  return absl::UnimplementedError(ir::Diagnostic(
      "PyTorch's graphs cannot hold this list", origin, why, fix));
}

bool IsPlain(const Type& type) { return type.is_tensor() || type.is_number(); }

// Null if it holds a list of varying length, or an optional.
std::optional<Operand> AsOperand(const Composite& value) {
  if (value.kind == Kind::kPlain) return value.number;
  if (value.kind != Kind::kItems) return std::nullopt;
  Operand::List items;
  for (const Composite& item : value.items) {
    std::optional<Operand> own = AsOperand(item);
    if (!own) return std::nullopt;
    items.push_back(*std::move(own));
  }
  return items;
}

bool IsPlaceholder(const Operand& operand) {
  const Node* node = operand.value() ? operand.value()->node() : nullptr;
  return node != nullptr && node->primitive() == kPlaceholder;
}

// For the next result of an `if`, whose sides differ in its dtype or rank. Such
// a tensor is only handed on. An integer dtype keeps arithmetic away from it.
Type NominalType(const Node& branch) {
  auto type_on = [&](int side) {
    const Node& yield = branch.region(side).yield();
    return yield.operand(branch.results().size()).value()->type();
  };
  const Type first = type_on(0), second = type_on(1);
  const bool keeps_dtype =
      first.dtype() == second.dtype() || !ir::IsFloatingPoint(first.dtype());
  return TensorOfRank(keeps_dtype ? first.dtype() : ir::DType::kI64,
                      std::max(first.rank(), second.rank()), first.device());
}

const Node* UnpackOf(const Value* list) {
  for (const Node* user : list->users()) {
    if (user->primitive() == kUnpack) return user;
  }
  return nullptr;
}

// Copies a function, with a Composite for each of its values.
class Flattener {
 public:
  Flattener(const ir::Function& source, ir::Function& target, Buffers& buffers)
      : source_(source),
        target_(target),
        buffers_(buffers),
        sharing_(source, Sharing::Buffers::kArePrivate) {}

  absl::Status Run(const Interface& interface) {
    const ir::Region& body = source_.body();
    const Builder builder(target_.body().yield(), body.yield().origin);
    const Node& first = *body.nodes().front();
    Signature signature(builder, target_.body(), interface);
    for (Value* input : body.arguments()) {
      if (!interface.inputs && !IsPlain(input->type()))
        WICK_RETURN_IF_ERROR(CheckPacking(input, input->type(), first));
      Bind(input, signature.AddInput(*input));
    }
    WICK_RETURN_IF_ERROR(CopyNodes(body, target_.body()));
    std::vector<Operand> results;
    for (size_t i = 0; i < source_.result_types.size(); ++i) {
      const Type& type = source_.result_types[i];
      const Operand& result = body.yield().operand(i);
      if (type.kind() == Type::Kind::kAnyTensor) {
        results.push_back(Find(result).number);
        continue;
      }
      WICK_RETURN_IF_ERROR(CheckPacking(result, type, body.yield()));
      signature.AddResult(Find(result), type, results);
    }
    target_.body().yield().origin = body.yield().origin;
    target_.body().yield().set_operands(std::move(results));
    return absl::OkStatus();
  }

 private:
  Composite Find(const Operand& operand) const {
    if (operand.value() != nullptr) return values_.at(operand.value());
    const auto* list = operand.As<Operand::List>();
    if (list == nullptr) return Composite::Plain(operand);
    return Composite::Items(FindAll(*list));
  }

  std::vector<Composite> FindAll(const std::vector<Operand>& operands) const {
    std::vector<Composite> found;
    found.reserve(operands.size());
    for (const Operand& operand : operands) found.push_back(Find(operand));
    return found;
  }

  void Bind(const Value* value, Composite composite) {
    if (composite.kind == Kind::kPlain)
      sizes_.Learn(composite.number, value->type());
    values_[value] = std::move(composite);
  }

  // A packed list holds copies of its tensors.
  absl::Status CheckPacking(const Operand& operand, const Type& type,
                            const Node& place) const {
    const Node* owner = place.parent().owner();
    const ir::Origin& origin =
        place.origin.location || !owner ? place.origin : owner->origin;
    if (!HasParts(type)) {
      return Refuse(origin, "its tensors differ in dtype or rank",
                    "give them one dtype and rank, or keep them in variables");
    }
    const Type& held =
        type.kind() == Type::Kind::kOptional ? type.elements()[0] : type;
    bool is_written = false;
    operand.ForEachValue([&](const Value* value) {
      is_written |= !IsPlain(held) && value->type().holds_tensors() &&
                    sharing_.IsWrittenFrom(value, place);
    });
    if (!is_written) return absl::OkStatus();
    return Refuse(origin,
                  "its length varies, so it becomes one tensor, and one of its "
                  "items is later written in place",
                  "put a clone() in the list, and write to a clone() of what "
                  "is taken from it");
  }

  absl::Status CopyNodes(const ir::Region& from, ir::Region& to) {
    for (const Node* node : from.nodes()) {
      Builder builder(to.yield(), node->origin);
      builder.mode.grad = node->mode.grad;
      WICK_RETURN_IF_ERROR(CopyNode(*node, builder));
    }
    return absl::OkStatus();
  }

  absl::Status CopyNode(const Node& node, const Builder& builder) {
    switch (node.kind()) {
      case NodeKind::kOperator:
        return CopyOperator(node, builder);
      case NodeKind::kPrimitive:
        return CopyPrimitive(node, builder);
      case NodeKind::kIf:
        return CopyIf(node, builder);
      case NodeKind::kLoop:
        return CopyLoop(node, builder);
      case NodeKind::kParam: {
        Value*& weight = weights_[node.name()];
        if (weight == nullptr) {
          weight = builder.AtStartOf(target_.body())
                       .Add(NodeKind::kParam, node.name(), {})
                       .AddResult(node.result()->type());
        }
        Bind(node.result(), Composite::Plain(weight));
        return absl::OkStatus();
      }
      case NodeKind::kReadState: {
        const Type& type = node.result()->type();
        WICK_RETURN_IF_ERROR(CheckPacking(node.result(), type, Next(node)));
        WICK_ASSIGN_OR_RETURN(Composite value,
                              buffers_.Read(builder, node.name()));
        Bind(node.result(), std::move(value));
        return absl::OkStatus();
      }
      case NodeKind::kWriteState:
        buffers_.Write(builder, node.name(), Find(node.operand(0)));
        return absl::OkStatus();
      default:
        return absl::OkStatus();
    }
  }

  static const Node& Next(const Node& node) {
    return **std::next(std::ranges::find(node.parent().nodes(), &node));
  }

  Node& CopyWith(const Node& node, const Builder& builder,
                 std::vector<Operand> operands) {
    Node& copy = builder.Add(node.kind(), node.name(), std::move(operands));
    copy.mode = node.mode;
    copy.metadata = node.metadata;
    for (const Value* result : node.results()) {
      Value* own = copy.AddResult(result->type());
      own->set_name(result->name());
      const bool is_none = result->type().kind() == Type::Kind::kNone;
      Bind(result, Composite::Plain(is_none ? Operand() : own));
    }
    return copy;
  }

  // Whether the operator gives as many tensors on every call.
  static bool HasFixedCount(const Node& node,
                            std::span<const Composite> operands) {
    const std::string_view name = ir::BaseNameOf(node);
    const bool cuts = name.ends_with("split") || name.ends_with("chunk") ||
                      name.ends_with("unbind") || name.ends_with("with_sizes");
    if (!cuts) return true;
    if (operands.size() > 1 && operands[1].kind != Kind::kPlain)
      return operands[1].kind == Kind::kItems;
    if (!std::all_of(node.operands().begin() + 1, node.operands().end(),
                     [](const Operand& each) { return each.is_constant(); })) {
      return false;
    }
    // `tensor_split` and its kin, such as `hsplit`, are told their count.
    const auto* dim = ir::ArgumentOf(node, "dim").As<int64_t>();
    if (name.ends_with("tensor_split") || dim == nullptr) return true;
    const Type& type = node.operand(0).value()->type();
    const int64_t at = *dim < 0 ? *dim + type.rank() : *dim;
    return type.sizes().at(at).constant().has_value();
  }

  absl::Status CopyOperator(const Node& node, const Builder& builder) {
    const std::vector<Composite> operands = FindAll(node.operands());
    const bool gives_list = node.results().size() == 1 &&
                            node.result()->type().kind() == Type::Kind::kList;
    if (gives_list &&
        !(UnpackOf(node.result()) && HasFixedCount(node, operands))) {
      if (auto pieces = CutIntoPieces(builder, node, operands)) {
        Bind(node.result(), *std::move(pieces));
        return absl::OkStatus();
      }
      return Refuse(node.origin,
                    absl::StrCat(node.name(), " gives a varying number"),
                    "cut the tensor with split, chunk or unbind");
    }
    const std::optional<Operand> plain = AsOperand(Composite::Items(operands));
    if (!plain) return CopyJoin(node, builder, operands[0]);
    const Node& copy = CopyWith(node, builder, *plain->As<Operand::List>());
    for (size_t i = 0; i < node.results().size(); ++i) {
      const Type& type = node.result(i)->type();
      if (IsPlain(type) || type.kind() == Type::Kind::kNone) continue;
      const Node* unpack = UnpackOf(node.result(i));
      if (unpack == nullptr && node.result(i)->is_used()) {
        return Refuse(node.origin,
                      absl::StrCat(node.name(), " gives a ", type.ToString()),
                      "assign its items to as many variables");
      }
      if (unpack != nullptr) Unpack(*unpack, builder, copy.result(i));
    }
    return absl::OkStatus();
  }

  void Unpack(const Node& unpack, const Builder& builder, Value* list) {
    const std::string& name = list->node()->name();
    if (!name.starts_with("aten.") && !name.starts_with("wick.")) {
      Value* length = builder.Add(NodeKind::kPrimitive, "len", {list})
                          .AddResult(Type::Int());
      RequireLength(builder, length, unpack.results().size());
    }
    Node& copy = builder.Add(NodeKind::kPrimitive, "unpack", {list});
    Composite items = Composite::Items({});
    for (const Value* item : unpack.results())
      items.items.push_back(Composite::Plain(copy.AddResult(item->type())));
    Bind(unpack.operand(0).value(), std::move(items));
  }

  absl::Status CopyJoin(const Node& node, const Builder& builder,
                        const Composite& list) {
    if (list.kind == Kind::kPacked || list.kind == Kind::kPieces) {
      if (Value* joined =
              JoinItems(builder, node, Pack(builder, list, list.item))) {
        Bind(node.result(), Composite::Plain(joined));
        return absl::OkStatus();
      }
    }
    return Refuse(
        node.origin,
        absl::StrCat("its length varies, and it is given to ", node.name()),
        "join it with torch.stack or torch.cat first");
  }

  static void RequireLength(const Builder& builder, const Operand& length,
                            size_t count) {
    builder.Assert(
        builder.Compute(kEq, length, static_cast<int64_t>(count)),
        ir::Diagnostic(
            "this call takes another path through the model than the example "
            "did",
            builder.origin,
            absl::StrCat("the number of pieces was ", count,
                         " for the example"),
            "capture the model again, with a call like this one in "
            "examples=[...]"));
  }

  absl::Status CopyPrimitive(const Node& node, const Builder& builder) {
    const ir::Primitive primitive = *node.primitive();
    const std::vector<Composite> operands = FindAll(node.operands());
    if (primitive < kList) {
      CopyWith(node, builder,
               *AsOperand(Composite::Items(operands))->As<Operand::List>());
    } else if (primitive == kUnpack) {
      RequireLength(builder, LengthOf(operands[0]), node.results().size());
      for (size_t i = 0; i < node.results().size(); ++i) {
        Bind(node.result(i), ItemAt(builder, operands[0], static_cast<int>(i),
                                    node.result(i)->type()));
      }
    } else if (primitive == kPlaceholder) {
      // Its sizes are no facts, so nothing is learnt from them.
      const Type& type = node.result()->type();
      values_[node.result()] =
          type.is_tensor() ? Composite::Plain(sizes_.Zeros(builder, type))
                           : Blank(builder, type);
    } else {
      WICK_RETURN_IF_ERROR(CheckPrimitive(node, operands));
      Bind(node.result(), Evaluate(node, builder, operands));
    }
    return absl::OkStatus();
  }

  absl::Status CheckPrimitive(const Node& node,
                              std::span<const Composite> operands) const {
    const ir::Primitive primitive = *node.primitive();
    if (primitive != kConcat && primitive != kSlice && primitive != kGet)
      return absl::OkStatus();
    const bool is_fixed =
        std::all_of(operands.begin() + 1, operands.end(), [](auto& each) {
          return each.kind == Kind::kItems ||
                 (each.kind == Kind::kPlain && each.number.is_constant());
        });
    if ((is_fixed && operands[0].kind == Kind::kItems) ||
        (primitive == kGet && operands[0].kind == Kind::kPieces)) {
      return absl::OkStatus();
    }
    const Type& result = node.result()->type();
    return CheckPacking(Operand(node.operands()),
                        primitive == kGet ? Type::List(result) : result, node);
  }

  Composite Evaluate(const Node& node, const Builder& builder,
                     const std::vector<Composite>& operands) const {
    const Type& type = node.result()->type();
    const ir::Primitive primitive = *node.primitive();
    if (primitive == kList || primitive == kTuple)
      return Composite::Items(operands);
    const Composite& first = operands[0];
    switch (primitive) {
      case kLen:
        return Composite::Plain(LengthOf(first));
      case kGet:
        return ItemAt(builder, first, operands[1].number, type);
      case kConcat: {
        const Type& item = type.elements()[0];
        const bool fills = with_room_.contains(node.result());
        return Concatenate(
            builder,
            first.has_room && !fills ? Pack(builder, first, item) : first,
            operands[1], item);
      }
      case kSlice: {
        const Operand bounds[] = {operands[1].number, operands[2].number,
                                  operands[3].number};
        return SliceOf(builder, first, bounds, type.elements()[0]);
      }
      case kToList: {
        const Type& item = type.elements()[0];
        Value* tensor = first.number.value();
        return Composite::Packed(
            builder.Size(tensor, 0),
            {{Convert(builder, tensor, BoxedType(item).dtype())}}, item);
      }
      case kFromList:
        return Composite::Plain(ToTensor(builder, first, type));
      case kIsNone:
        return Composite::Plain(first.kind == Kind::kOptional
                                    ? builder.Compute(kNot, first.number)
                                    : Operand(IsNone(first)));
      case kUnwrap:
        if (first.kind != Kind::kOptional && !IsNone(first)) return first;
        builder.Require(IsNone(first) ? false : first.number,
                        "a value is None");
        return IsNone(first) ? Blank(builder, type) : first.items[0];
      default:
        return first;
    }
  }

  static bool IsNone(const Composite& value) {
    return value.kind == Kind::kPlain && value.number.is_none();
  }

  static Value* Convert(const Builder& builder, Value* numbers,
                        ir::DType dtype) {
    return builder.Op("_to_copy.default",
                      {builder.Same("detach.default", {numbers}),
                       dtype,
                       {},
                       ir::Device{"cpu"}},
                      Type::Tensor(dtype, numbers->type().sizes()));
  }

  static Value* ToTensor(const Builder& builder, const Composite& numbers,
                         const Type& type) {
    if (numbers.kind == Kind::kPacked) {
      Value* rows = Pack(builder, numbers, numbers.item).columns.at(0).rows;
      return Convert(builder, rows, type.dtype());
    }
    if (numbers.items.empty()) return builder.Zeros({0}, type);
    Operand::List boxes;
    for (const Composite& item : numbers.items)
      boxes.emplace_back(builder.Box(item.number, type.dtype()));
    return builder.Op("stack.default", {Operand(boxes)}, type);
  }

  // The parts of what `node` hands on to `heirs`.
  absl::StatusOr<std::vector<Operand>> HandOver(
      const Node& node, const std::vector<Value*>& heirs,
      const Builder& builder) const {
    std::vector<Operand> all;
    for (size_t i = 0; i < heirs.size(); ++i) {
      const Type& type = heirs[i]->type();
      if (type.kind() == Type::Kind::kAnyTensor && heirs[i]->node()) {
        all.push_back(Find(node.operand(i)).number);
        continue;
      }
      WICK_RETURN_IF_ERROR(CheckPacking(node.operand(i), type, node));
      const auto start = starts_.find(heirs[i]);
      const bool is_start =
          node.kind() == NodeKind::kLoop && start != starts_.end();
      const Composite value = is_start ? start->second : Find(node.operand(i));
      if (with_room_.contains(heirs[i])) {
        all.insert(all.end(), {value.number, value.columns[0].rows});
        continue;
      }
      const std::vector<Operand> own = PartsOf(builder, value, type);
      all.insert(all.end(), own.begin(), own.end());
    }
    return all;
  }

  // Binds `value` to new values, which `add` makes of a type.
  template <typename Add>
  void Receive(const Value* value, Add add) {
    const Type& type = value->type();
    std::vector<Operand> own;
    for (const Type& part :
         IsPlain(type) ? std::vector{type} : PartTypes(type)) {
      if (own.size() == 2 && with_room_.contains(value)) break;
      own.emplace_back(add(part));
      own.back().value()->set_name(value->name());
    }
    if (with_room_.contains(value)) {
      Composite list =
          Composite::Packed(own[0], {{own[1].value()}}, type.elements()[0]);
      list.has_room = true;
      return Bind(value, std::move(list));
    }
    std::span<const Operand> parts = own;
    Bind(value, FromParts(parts, type));
  }

  absl::Status CopyIf(const Node& node, const Builder& builder) {
    Node& copy = builder.Add(NodeKind::kIf, "", {Find(node.operand(0)).number});
    const KnownSizes outside = sizes_;
    for (int side = 0; side < 2; ++side) {
      const ir::Region& from = node.region(side);
      ir::Region& to = copy.region(side);
      WICK_RETURN_IF_ERROR(CopyNodes(from, to));
      WICK_ASSIGN_OR_RETURN(
          std::vector<Operand> parts,
          HandOver(from.yield(), node.results(), builder.AtEndOf(to)));
      to.yield().set_operands(std::move(parts));
      sizes_ = outside;
    }
    for (const Value* result : node.results()) {
      if (result->type().kind() == Type::Kind::kAnyTensor) {
        Bind(result, Composite::Plain(copy.AddResult(NominalType(copy))));
      } else {
        Receive(result, [&](const Type& type) { return copy.AddResult(type); });
      }
    }
    return absl::OkStatus();
  }

  void MakeRoom(const Node& loop, size_t index, const Builder& builder) {
    const Value* carried = loop.region(0).arguments()[index];
    if (carried->type().kind() != Type::Kind::kList) return;
    const Type& item = carried->type().elements()[0];
    const std::optional<TurnBound> bound = BoundOnTurns(loop);
    const std::optional<Growth> growth = GrowthOf(loop, index);
    const Composite first = Find(loop.operand(index));
    if (!bound || !growth || !IsPlain(item) || first.kind != Kind::kItems ||
        !std::ranges::all_of(item.sizes(), [&](const ir::SizeExpr& size) {
          return sizes_.Knows(size);
        })) {
      return;
    }
    const std::optional<Operand> added = MostAdded(
        builder, {Find(bound->start).number, Find(bound->limit).number},
        growth->most_per_turn);
    if (!added) return;
    Builder::Operands sizes = {
        first.items.empty() ? *added
                            : builder.Compute(kAdd, *added, LengthOf(first))};
    for (const ir::SizeExpr& size : item.sizes()) {
      const Operand own = sizes_.Compute(builder, size);
      sizes.push_back(size.symbol() ? own : builder.Compute(kMax, own, 0));
    }
    Composite list =
        Composite::Packed(0, {{builder.Zeros(sizes, BoxedType(item))}}, item);
    list.has_room = true;
    starts_[carried] = Concatenate(builder, list, first, item);
    with_room_.insert(growth->stages.begin(), growth->stages.end());
    with_room_.insert(loop.result(index));
  }

  // A placeholder that a loop carries gets the sizes of what will replace it.
  void SizePlaceholder(const Node& loop, size_t index, const Builder& builder) {
    const std::vector<Value*>& carried = loop.region(0).arguments();
    if (!IsPlaceholder(loop.operand(index)) ||
        !carried[index]->type().is_tensor()) {
      return;
    }
    KnownSizes at_start = sizes_;
    for (size_t i = 0; i < carried.size(); ++i) {
      if (IsPlain(carried[i]->type()) && !IsPlaceholder(loop.operand(i)))
        at_start.Learn(Find(loop.operand(i)).number, carried[i]->type());
    }
    for (const Value* source :
         SourcesOf(loop.region(1).yield().operand(index))) {
      if (!at_start.AreBare(source->type())) continue;
      starts_[carried[index]] =
          Composite::Plain(at_start.Zeros(builder, source->type()));
      return;
    }
  }

  absl::Status CopyLoop(const Node& node, const Builder& builder) {
    const ir::Region &head = node.region(0), &body = node.region(1);
    const std::vector<Value*>& carried = head.arguments();
    for (size_t i = 0; i < carried.size(); ++i) {
      MakeRoom(node, i, builder);
      SizePlaceholder(node, i, builder);
    }
    WICK_ASSIGN_OR_RETURN(std::vector<Operand> parts,
                          HandOver(node, carried, builder));
    Node& copy = builder.Add(NodeKind::kLoop, "", std::move(parts));
    const KnownSizes outside = sizes_;
    for (const Value* value : carried) {
      Receive(value, [&](const Type& type) {
        return copy.region(0).AddArgument(type);
      });
    }
    WICK_RETURN_IF_ERROR(CopyNodes(head, copy.region(0)));
    copy.region(0).yield().set_operands({Find(head.yield().operand(0)).number});
    WICK_RETURN_IF_ERROR(CopyNodes(body, copy.region(1)));
    WICK_ASSIGN_OR_RETURN(parts, HandOver(body.yield(), carried,
                                          builder.AtEndOf(copy.region(1))));
    copy.region(1).yield().set_operands(std::move(parts));
    sizes_ = outside;
    for (const Value* result : node.results())
      Receive(result, [&](const Type& type) { return copy.AddResult(type); });
    return absl::OkStatus();
  }

  const ir::Function& source_;
  ir::Function& target_;
  Buffers& buffers_;
  const Sharing sharing_;
  KnownSizes sizes_;
  absl::flat_hash_map<const Value*, Composite> values_;
  absl::flat_hash_map<std::string, Value*> weights_;
  std::set<const Value*> with_room_;
  // What a loop starts with in the place of its operand.
  absl::flat_hash_map<const Value*, Composite> starts_;
};

}  // namespace

absl::Status Flatten(const ir::Function& function, const Interface& interface,
                     const std::set<std::string>& assigned, Lowered& lowered) {
  lowered.function = std::make_unique<ir::Function>(function.name());
  Buffers buffers(assigned, lowered);
  return Flattener(function, *lowered.function, buffers).Run(interface);
}

}  // namespace wick::fx
