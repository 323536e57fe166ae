#include "passes/graph/restore_writes/assignments.h"

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "ir/module_calls.h"
#include "ir/region_edits.h"

namespace wick::restoring {
namespace {

using ir::ModuleCall;
using ir::Node;
using ir::NodeKind;
using ir::Value;

// The `if` or the `loop` that gives or carries a value, and the value's index.
std::pair<Node*, size_t> CarrierOf(const Value& value) {
  Node* node = value.node() ? value.node() : value.region().owner();
  if (node == nullptr || node->regions().empty()) return {nullptr, 0};
  const auto& peers =
      value.node() ? node->results() : value.region().arguments();
  return {node, std::ranges::find(peers, &value) - peers.begin()};
}

// The nodes whose operands become its results.
std::array<Node*, 2> SourcesOf(Node& node) {
  return {node.kind() == NodeKind::kLoop ? &node : &node.region(0).yield(),
          &node.region(1).yield()};
}

bool AreTheSameStep(const Node& a, const Node& b) {
  const auto &ours = a.origin.location, &theirs = b.origin.location;
  return a.kind() == b.kind() && a.name() == b.name() &&
         a.results().size() == b.results().size() && ours && theirs &&
         std::tie(ours->file, ours->line, ours->column) ==
             std::tie(theirs->file, theirs->line, theirs->column);
}

class Finder {
 public:
  Finder(const ir::Program& program, const std::string& state,
         const std::string& owner)
      : state_(state), type_(program.states.at(state).type), owner_(owner) {}

  Assignments Find(const Steps& steps) {
    if (owner_.empty()) return {};
    for (const size_t step : steps.InModule(owner_)) {
      if (steps.at(step).kind() != NodeKind::kYield)
        FindCalls(steps.at(step), steps.at(step + 1));
    }
    for (const Node* node : steps.Accesses(state_)) {
      if (node->kind() == NodeKind::kWriteState && CallOf(*node) == nullptr)
        Trace(node->operand(0).value());
    }
    std::vector<const ModuleCall*> missing = order_;
    for (const ModuleCall* known : order_) {
      if (calls_[known].value == nullptr) continue;
      std::erase_if(missing, [&](const ModuleCall* call) {
        Imitate(calls_[known], calls_[call]);
        return calls_[call].value != nullptr;
      });
    }
    for (const auto& [call, found] : calls_) {
      if (found.value != nullptr && found.is_in_a_row &&
          found.nodes.back()->kind() != NodeKind::kRaise &&
          ir::CanStandFor(found.value, type_)) {
        assignments_.before[PlaceOfWrite(found)] = {call, found.value};
      }
    }
    return std::move(assignments_);
  }

 private:
  struct Call {
    const ModuleCall* record = nullptr;
    std::vector<Node*> nodes;
    Node* after = nullptr;
    bool is_in_a_row = true;
    Value* value = nullptr;
  };

  // As early as can be: after the new value is made, and the old one last used.
  Node* PlaceOfWrite(const Call& call) const {
    auto is_needed_first = [&](Node* node) {
      std::vector<Node*> all = {node};
      for (const auto& region : node->regions())
        std::ranges::copy(ir::CollectPreOrder(*region),
                          std::back_inserter(all));
      bool is_needed = node == call.value->node();
      auto look = [&](Value* input) {
        is_needed |= MayBeOld(*input, *call.record);
      };
      for (const Node* each : all) {
        each->ForEachInput(look);
        for (const ModuleCall* inner = each->origin.call;
             inner && inner != call.record; inner = inner->parent) {
          for (int i = inner->arguments.CountLeaves(); i-- > 0;) {
            if (Value* leaf = inner->leaves[i].get()) look(leaf);
          }
        }
      }
      return is_needed;
    };
    auto place =
        std::find_if(call.nodes.rbegin(), call.nodes.rend(), is_needed_first)
            .base();
    if (place == call.nodes.begin()) return call.after;
    // Not in the midst of a call that it makes.
    while (place != call.nodes.end() &&
           ir::CommonCaller((*std::prev(place))->origin.call,
                            (*place)->origin.call) != call.record) {
      ++place;
    }
    return place == call.nodes.end() ? call.after : *place;
  }

  bool MayBeOld(Value& value, const ModuleCall& call) const {
    const Node* maker = value.node() ? value.node() : value.region().owner();
    return ir::CanStandFor(&value, type_) && !ArgumentIndex(call, &value) &&
           (maker == nullptr || (maker->kind() != NodeKind::kParam &&
                                 !ir::IsWithin(maker->origin.call, &call)));
  }

  // The owner's call that the node is in, if that may have set the state.
  const ModuleCall* CallOf(const Node& node) const {
    const ModuleCall* call = node.origin.call;
    while (call != nullptr && call->path != owner_) call = call->parent;
    return call != nullptr && Assigns(*call) != false ? call : nullptr;
  }

  std::optional<bool> Assigns(const ModuleCall& call) const {
    const std::string name =
        state_.substr(0, state_.find('#')).substr(owner_.size() + 1);
    // A change inside a container does not show among the attributes.
    if (!call.metadata.contains(ir::call_note::kAssigns) ||
        name.find_first_of(".[") != name.npos) {
      return std::nullopt;
    }
    return std::ranges::count(
               ir::ListIn(call.metadata, ir::call_note::kAssigns),
               ir::Operand(name)) > 0;
  }

  void FindCalls(Node& node, Node& next) {
    const ModuleCall* record = CallOf(node);
    if (record == nullptr) {
      for (const auto& region : node.regions()) {
        for (auto at = region->nodes().begin(); *at != &region->yield(); ++at)
          FindCalls(**at, **std::next(at));
      }
      return;
    }
    Call& call = calls_[record];
    if (call.record == nullptr) order_.push_back(call.record = record);
    // Early guards and sizes stand apart from the rest.
    call.is_in_a_row &= call.nodes.empty() ||
                        &call.nodes[0]->parent() == &node.parent() ||
                        call.nodes[0]->parent().owner() == nullptr;
    if (!call.nodes.empty() && call.after != &node) call.nodes.clear();
    call.nodes.push_back(&node);
    call.after = &next;
  }

  void Trace(Value* value) {
    if (value == nullptr || !seen_.insert(value).second) return;
    bool is_found = false;
    for (const ModuleCall* record : order_) {
      Call& call = calls_[record];
      if (std::ranges::count(call.nodes, value->node()) > 0 ||
          (Assigns(*record) == true && ArgumentIndex(*record, value))) {
        call.value = value;
        is_found = true;
      }
    }
    const auto [carrier, index] = CarrierOf(*value);
    if (is_found || carrier == nullptr) return;
    assignments_.carriers.insert(carrier->result(index));
    for (const Node* source : SourcesOf(*carrier)) {
      if (!source->operands().empty()) Trace(source->operand(index).value());
    }
  }

  static std::optional<int> ArgumentIndex(const ModuleCall& call,
                                          const Value* value) {
    for (int i = 0; i < call.arguments.CountLeaves(); ++i) {
      if (call.leaves[i].get() == value) return i;
    }
    return std::nullopt;
  }

  // An earlier call's value never reaches the last write, but is made by the
  // same line.
  static void Imitate(const Call& known, Call& call) {
    if (known.value == nullptr || call.value != nullptr) return;
    const Node* maker = known.value->node();
    if (const std::optional<int> index =
            ArgumentIndex(*known.record, known.value)) {
      if (call.record->arguments == known.record->arguments)
        call.value = call.record->leaves[*index].get();
      return;
    }
    auto alike = [&](const Call& among) {
      std::vector<Node*> nodes = among.nodes;
      std::erase_if(nodes,
                    [&](Node* node) { return !AreTheSameStep(*node, *maker); });
      return nodes;
    };
    const std::vector<Node*> theirs = alike(known), ours = alike(call);
    if (theirs.empty() || ours.size() != theirs.size()) return;
    const auto& results = maker->results();
    call.value =
        ours[std::ranges::find(theirs, maker) - theirs.begin()]->result(
            std::ranges::find(results, known.value) - results.begin());
  }

  const std::string& state_;
  const ir::Type& type_;
  const std::string& owner_;
  absl::flat_hash_map<const ModuleCall*, Call> calls_;
  std::vector<const ModuleCall*> order_;
  absl::flat_hash_set<const Value*> seen_;
  Assignments assignments_;
};

// Whether all that `user` does with `value` is hand it to one of `carriers`.
bool OnlyHandsOn(Node& user, Value* value,
                 const absl::flat_hash_set<const Value*>& carriers) {
  Node* carrier =
      user.kind() == NodeKind::kYield ? user.parent().owner() : &user;
  if (carrier == nullptr || carrier->regions().empty() ||
      std::ranges::count(SourcesOf(*carrier), &user) == 0) {
    return false;
  }
  for (size_t i = 0; i < user.operands().size(); ++i) {
    bool uses = false;
    user.operand(i).ForEachValue([&](Value* each) { uses |= each == value; });
    if (uses && !carriers.contains(carrier->result(i))) return false;
  }
  return true;
}

}  // namespace

Assignments FindAssignments(const ir::Program& program, const Steps& steps,
                            const std::string& state,
                            const std::string& owner) {
  return Finder(program, state, owner).Find(steps);
}

void RemoveIdleCarriers(ir::Function& function,
                        absl::flat_hash_set<const Value*> carriers) {
  if (carriers.empty()) return;
  absl::flat_hash_set<const Value*> leaves;
  for (const ModuleCall& call : function.calls) {
    for (const ir::WeakValue& leaf : call.leaves) leaves.insert(leaf.get());
  }
  auto is_needed = [&](Value* value) {
    return leaves.contains(value) ||
           !std::ranges::all_of(value->users(), [&](Node* user) {
             return OnlyHandsOn(*user, value, carriers);
           });
  };
  for (size_t before = 0; before != carriers.size();) {
    before = carriers.size();
    for (const Value* result : std::vector(carriers.begin(), carriers.end())) {
      const auto [node, index] = CarrierOf(*result);
      if (is_needed(node->result(index)) ||
          (node->kind() == NodeKind::kLoop &&
           is_needed(node->region(0).arguments()[index]))) {
        carriers.erase(result);
      }
    }
  }
  std::vector<std::pair<Node*, std::vector<bool>>> too_wide;
  for (Node* node : ir::CollectPostOrder(function.body())) {
    std::vector<bool> keep;
    for (const Value* result : node->results())
      keep.push_back(!carriers.contains(result));
    if (std::ranges::count(keep, false) == 0) continue;
    for (Node* source : SourcesOf(*node)) {
      for (size_t i = 0; i < source->operands().size(); ++i) {
        if (!keep[i]) source->set_operand(i, {});
      }
    }
    too_wide.emplace_back(node, std::move(keep));
  }
  for (const auto& [node, keep] : too_wide) ir::KeepResults(*node, keep);
}

}  // namespace wick::restoring
