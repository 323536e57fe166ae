#include "frontend/fx/buffers.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "frontend/fx/closures.h"
#include "ir/alias_analysis.h"
#include "ir/diagnostic.h"

namespace wick::fx {
namespace {

using ir::Operand;
using ir::Type;
using ir::Value;

Composite FromConstant(const Operand& constant) {
  const auto* list = constant.As<Operand::List>();
  if (list == nullptr) return Composite::Plain(constant);
  Composite items = Composite::Items({});
  for (const Operand& item : *list) items.items.push_back(FromConstant(item));
  return items;
}

bool StartsWithAnother(const ir::Program& program, const ir::State& state) {
  return state.initial_weight &&
         std::ranges::count_if(program.states, [&](const auto& other) {
           return other.second.initial_weight == state.initial_weight;
         }) > 1;
}

bool WritesStateInPlace(const ir::Function& function) {
  const ir::AliasAnalysis aliases(function);
  return std::ranges::any_of(function.body().nodes(), [&](ir::Node* node) {
    return node->kind() == ir::NodeKind::kReadState &&
           aliases.IsWritten(node->result());
  });
}

}  // namespace

Buffers::Buffers(const std::set<std::string>& assigned, Lowered& lowered)
    : assigned_(assigned), lowered_(lowered) {
  lowered.start = std::make_unique<ir::Function>("start");
}

Composite Buffers::FirstValueOf(const Builder& start,
                                const std::string& state) {
  const ir::State& declared = lowered_.source.states.at(state);
  if (!declared.initial_weight) return FromConstant(declared.initial_value);
  const std::string& name = *declared.initial_weight;
  Value* own = nullptr;
  Value*& copy = assigned_.contains(state) ? own : copies_[name];
  if (copy == nullptr) {
    copy = start.Copy(start.Add(ir::NodeKind::kParam, name, {})
                          .AddResult(lowered_.source.weights.at(name).type));
  }
  return Composite::Plain(copy);
}

absl::StatusOr<Composite> Buffers::Read(const Builder& builder,
                                        const std::string& state) {
  const ir::Program& program = lowered_.source;
  const ir::State& declared = program.states.at(state);
  const bool is_assigned = assigned_.contains(state);
  if (is_assigned && StartsWithAnother(program, declared) &&
      WritesStateInPlace(*program.FindFunction(lowered_.function->name()))) {
    return absl::UnimplementedError(ir::Diagnostic(
        absl::StrCat("a buffer cannot stand for ", ir::SelfPath(state)),
        builder.origin,
        "it starts as the same tensor as another attribute, and is assigned",
        "give each attribute a tensor of its own"));
  }
  const Builder start = builder.AtEndOf(lowered_.start->body());
  const std::vector<Operand> first =
      PartsOf(start, FirstValueOf(start, state), declared.type);
  const std::vector<Type> types = PartTypes(declared.type);
  std::vector<Operand> read;
  for (size_t i = 0; i < types.size(); ++i) {
    AddOperand(lowered_.start->body().yield(), start.Box(first[i]));
    const std::string& name = lowered_.buffers.emplace_back(
        types.size() == 1 ? state : absl::StrCat(state, "#", i));
    Value* buffer = builder.Add(ir::NodeKind::kReadState, name, {})
                        .AddResult(BoxedType(types[i]));
    parts_[state].push_back(buffer);
    read.emplace_back(types[i].is_number() ? builder.Item(buffer)
                      : is_assigned        ? builder.Copy(buffer)
                                           : buffer);
  }
  std::span<const Operand> parts = read;
  return FromParts(parts, declared.type);
}

void Buffers::Write(const Builder& builder, const std::string& state,
                    const Composite& value) const {
  const std::vector<Operand> parts =
      PartsOf(builder, value, lowered_.source.states.at(state).type);
  for (size_t i = 0; i < parts.size(); ++i) {
    Value* buffer = parts_.at(state)[i];
    Value* next = builder.Same("detach.default", {builder.Box(parts[i])});
    if (buffer->type().StaticSizes()) {
      builder.Same("copy_.default", {buffer, next});
    } else {
      builder.Same("set_.source_Tensor", {buffer, builder.Copy(next)});
    }
  }
}

}  // namespace wick::fx
