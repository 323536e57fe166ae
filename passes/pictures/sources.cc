#include "passes/pictures/sources.h"

#include <algorithm>
#include <utility>

#include "ir/effects.h"
#include "ir/operators.h"
#include "passes/pictures/labels.h"

namespace wick::pictures {
namespace {

using ir::NodeKind;
using ir::Primitive;

void Append(const std::vector<Source>& more, std::vector<Source>& sources) {
  for (const Source& source : more) {
    if (std::ranges::find(sources, source) == sources.end()) {
      sources.push_back(source);
    }
  }
}

bool GivesTensors(const ir::Node& node) {
  return std::ranges::any_of(node.results(), [](const ir::Value* result) {
    return result->type().holds_tensors();
  });
}

bool OnlyRepacks(Primitive primitive) {
  return primitive == Primitive::kList || primitive == Primitive::kTuple ||
         primitive == Primitive::kUnpack || primitive == Primitive::kUnwrap ||
         primitive == Primitive::kSame || primitive == Primitive::kPlaceholder;
}

bool AsksForASize(Primitive primitive) {
  return primitive >= Primitive::kSize && primitive <= Primitive::kIsContiguous;
}

// The tensor that `value` is a view of, by its operator's schema, or null.
const ir::Value* BaseOf(const ir::Value& value) {
  const ir::Node* node = value.node();
  if (node == nullptr || node->operands().empty()) return nullptr;
  const ir::OperatorSchema* schema = ir::FindOperator(node->name());
  const bool is_view = schema != nullptr && !schema->arguments.empty() &&
                       schema->arguments[0].is_aliased;
  const ir::Value* base = is_view ? node->operand(0).value() : nullptr;
  // A cast is declared a view, for when it changes nothing.
  return base && base->type().dtype() == value.type().dtype() ? base : nullptr;
}

}  // namespace

bool IsDrawn(const ir::Node& node) {
  switch (node.kind()) {
    case NodeKind::kParam:
    case NodeKind::kYield:
      return false;
    case NodeKind::kReadState:
    case NodeKind::kWriteState:
      return !node.name().starts_with('#');
    case NodeKind::kPrimitive:
      return node.primitive() && !OnlyRepacks(*node.primitive()) &&
             GivesTensors(node);
    default:
      return !node.IsOperator("aten.item.default") &&
             !node.IsOperator("aten.is_nonzero.default");
  }
}

std::vector<Source> Sources::Of(const ir::Operand& operand) const {
  std::vector<Source> found;
  operand.ForEachValue([&](const ir::Value* value) {
    const Writes& table = writes_.contains(value) ? writes_ : sources_;
    const auto entry = table.find(value);
    if (entry != table.end()) Append(entry->second, found);
  });
  return found;
}

void Sources::Set(const ir::Value* value, Box& box) {
  const ir::Type& type = value->type();
  sources_[value] = {{&box, ShapeLabel(type), !type.holds_tensors()}};
}

void Sources::Set(const ir::Value* value, std::vector<Source> sources) {
  sources_[value] = std::move(sources);
}

void Sources::NoteDrawn(const ir::Node& node, Box& box) {
  for (const ir::Value* result : node.results()) Set(result, box);
  const ir::Effects effects = ir::EffectsOf(node);
  if (effects.is_opaque) return;
  for (const ir::Value* written : effects.written) {
    for (; written != nullptr; written = BaseOf(*written)) {
      writes_[written] = {{&box, ShapeLabel(written->type())}};
    }
  }
}

void Sources::NoteHidden(const ir::Node& node) {
  const std::optional<Primitive> primitive = node.primitive();
  if (primitive && AsksForASize(*primitive)) return;
  const std::vector<Source> inputs = Of(node.operands());
  for (const ir::Value* result : node.results()) {
    std::vector<Source>& sources = sources_[result] = inputs;
    for (Source& source : sources) {
      if (!result->type().holds_tensors()) {
        source.is_number = true;
      } else if (primitive == Primitive::kUnpack && sources.size() == 1) {
        source.shape = ShapeLabel(result->type());
      }
    }
  }
}

Sources::Writes Sources::ExchangeWrites(Writes writes) {
  return std::exchange(writes_, std::move(writes));
}

void Sources::MergeWrites(const Writes& other_side) {
  // On a side that does not write a tensor, it stays what it was.
  for (auto& [value, sources] : writes_) {
    if (!other_side.contains(value)) Append(sources_[value], sources);
  }
  for (const auto& [value, sources] : other_side) {
    Append(sources, writes_.try_emplace(value, sources_[value]).first->second);
  }
}

}  // namespace wick::pictures
