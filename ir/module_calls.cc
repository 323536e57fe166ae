#include "ir/module_calls.h"

#include <algorithm>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "ir/text_reader.h"

namespace wick::ir {
namespace {

// [type of the sum, low, high, excluded...]
std::optional<Facts::Bound> DecodeBound(const Operand::List& parts) {
  const auto* text = parts.size() < 3 ? nullptr : parts[0].As<std::string>();
  if (text == nullptr) return std::nullopt;
  const auto numbers =
      Operand(Operand::List(parts.begin() + 1, parts.end())).AsInts();
  if (!numbers) return std::nullopt;
  TextReader reader(*text);
  return Facts::Bound{{(*numbers)[0], (*numbers)[1]},
                      {numbers->begin() + 2, numbers->end()},
                      reader.ReadType().int_value()};
}

}  // namespace

CallFacts CallFacts::Decode(const ModuleCall& call, const char* key) {
  CallFacts facts;
  for (const Operand& entry : ListIn(call.metadata, key)) {
    const auto* parts = entry.As<Operand::List>();
    if (parts == nullptr) continue;
    if (parts->size() == 2 && parts->front().As<int64_t>()) {
      facts.numbers.emplace_back(*parts->front().As<int64_t>(), parts->back());
    } else if (std::optional<Facts::Bound> bound = DecodeBound(*parts)) {
      facts.bounds.push_back(*std::move(bound));
    }
  }
  return facts;
}

void CallFacts::Encode(ModuleCall& call, const char* key) const {
  Operand::List entries;
  for (const Facts::Bound& bound : bounds) {
    Operand::List parts = {Type::Int(bound.sum).ToString(), bound.range.low,
                           bound.range.high};
    parts.insert(parts.end(), bound.excluded.begin(), bound.excluded.end());
    entries.emplace_back(std::move(parts));
  }
  for (const auto& [leaf, number] : numbers)
    entries.emplace_back(Operand::List{leaf, number});
  call.metadata.erase(key);
  if (!entries.empty()) call.metadata[key] = std::move(entries);
}

const Operand::List& ListIn(const Metadata& metadata, const char* key) {
  static const auto& nothing = *new Operand::List();
  const auto found = metadata.find(key);
  const auto* items =
      found == metadata.end() ? nullptr : found->second.As<Operand::List>();
  return items != nullptr ? *items : nothing;
}

void DropSignature(ModuleCall& call) {
  call.arguments = call.result = Tree::Of(Tree::Kind::kOpaque);
  call.leaves.clear();
}

bool IsWithin(const ModuleCall* call, const ModuleCall* outer) {
  while (call != nullptr && call != outer) call = call->parent;
  return call == outer;
}

const ModuleCall* CommonCaller(const ModuleCall* a, const ModuleCall* b) {
  while (!IsWithin(b, a)) a = a->parent;
  return a;
}

bool IsUnder(std::string_view path, std::string_view outer) {
  return outer.empty() ||
         (path.starts_with(outer) &&
          (path.size() == outer.size() || path[outer.size()] == '.'));
}

std::string_view ModuleOf(const Function& function) {
  if (function.calls.empty()) return "";
  return function.calls.front().path;
}

void NoteFusion(const Node& maker, const Node& user) {
  for (const ModuleCall* call = maker.origin.call;
       !IsWithin(user.origin.call, call); call = call->parent) {
    // The function owns its records, and the caller is free to change it.
    const_cast<ModuleCall*>(call)->metadata[call_note::kFused] = true;
  }
}

void NoteRewrite(Program& program) {
  for (const auto& function : program.functions) {
    for (ModuleCall& call : function->calls) {
      call.metadata.erase(call_note::kAnySizes);
      if (call.parent == nullptr) call.metadata[call_note::kRewritten] = true;
    }
  }
}

void RemoveCalls(Function& function,
                 absl::FunctionRef<bool(const ModuleCall&)> remove) {
  std::deque<ModuleCall> kept;
  absl::flat_hash_map<const ModuleCall*, const ModuleCall*> moved;
  for (const ModuleCall& call : function.calls) {
    const ModuleCall* heir = moved[call.parent];
    if (!remove(call)) {
      kept.emplace_back(call).parent = heir;
      heir = &kept.back();
    }
    moved[&call] = heir;
  }
  for (Node* node : CollectPreOrder(function.body()))
    node->origin.call = moved[node->origin.call];
  function.calls = std::move(kept);
}

}  // namespace wick::ir
