#include "ir/graph.h"

#include <algorithm>
#include <ranges>
#include <utility>

#include "absl/container/flat_hash_map.h"
#include "glog/logging.h"
#include "ir/nearest_first.h"

namespace wick::ir {
namespace {

void Collect(const Region& region, bool outer_first, std::vector<Node*>& all) {
  for (Node* node : region.nodes()) {
    if (outer_first) all.push_back(node);
    for (const auto& inner : node->regions()) Collect(*inner, outer_first, all);
    if (!outer_first) all.push_back(node);
  }
}

// Adds the places of `value` in `operands` to `uses`, until there are `count`.
// A `cat` or a yield can have thousands of operands, which passes replace one
// by one.
void AddUsesIn(const Operand::List& operands, const Value* value, size_t count,
               std::vector<Operand*>& uses) {
  constexpr size_t kLong = 32;
  thread_local size_t latest = 0;
  const size_t size = operands.size();
  const size_t start = size < kLong ? 0 : latest % size;
  for (size_t i = 0; i < size && uses.size() < count; ++i) {
    const size_t at = NearestFirst(start, i, size);
    const size_t before = uses.size();
    if (operands[at].value() == value) {
      uses.push_back(const_cast<Operand*>(&operands[at]));
    } else if (const auto* items = operands[at].As<Operand::List>()) {
      AddUsesIn(*items, value, count, uses);
    }
    if (size >= kLong && uses.size() > before) latest = at;
  }
}

std::vector<Operand*> FindUses(Operand::List& operands, const Value* value,
                               size_t count) {
  std::vector<Operand*> uses;
  AddUsesIn(operands, value, count, uses);
  return uses;
}

class Cloner {
 public:
  std::unique_ptr<Function> Clone(const Function& function) {
    auto copy = std::make_unique<Function>(function.name());
    copy->result_types = function.result_types;
    copy->calls = function.calls;
    for (size_t i = 0; i < function.calls.size(); ++i) {
      calls_[&function.calls[i]] = &copy->calls[i];
    }
    CloneRegion(function.body(), copy->body());
    for (ModuleCall& call : copy->calls) {
      call.parent = calls_[call.parent];
      for (WeakValue& leaf : call.leaves) leaf = WeakValue(values_[leaf.get()]);
    }
    return copy;
  }

 private:
  void Pair(const Value* from, Value* to) {
    to->set_name(from->name());
    values_[from] = to;
  }

  void CloneRegion(const Region& from, Region& to) {
    for (const Value* argument : from.arguments()) {
      Pair(argument, to.AddArgument(argument->type()));
    }
    for (const Node* node : from.nodes()) {
      Node* copy = node->kind() == NodeKind::kYield
                       ? &to.yield()
                       : to.Append(node->kind(), node->name(), {});
      std::vector<Operand> operands;
      for (const Operand& operand : node->operands()) {
        operands.push_back(operand.MapValues(
            [&](Value* value) -> Operand { return values_.at(value); }));
      }
      copy->set_operands(std::move(operands));
      copy->origin = {node->origin.location, calls_[node->origin.call]};
      copy->mode = node->mode;
      copy->metadata = node->metadata;
      for (size_t i = 0; i < node->regions().size(); ++i) {
        CloneRegion(node->region(i), copy->region(i));
      }
      for (const Value* result : node->results()) {
        Pair(result, copy->AddResult(result->type()));
      }
    }
  }

  absl::flat_hash_map<const Value*, Value*> values_;
  absl::flat_hash_map<const ModuleCall*, const ModuleCall*> calls_;
};

}  // namespace

WeakValue::WeakValue(Value* value) {
  if (value == nullptr) return;
  if (value->watchers_.empty()) {
    value->watchers_.push_back(std::make_shared<Value*>(value));
  }
  cell_ = value->watchers_.front();
}

Value::~Value() {
  for (const auto& cell : watchers_) *cell = nullptr;
}

Region& Value::region() const { return node_ ? node_->parent() : *region_; }

std::vector<Node*> Value::users() const {
  std::vector<Node*> users;
  for (const auto& [id, user] : users_) {
    if (users.empty() || users.back() != user) users.push_back(user);
  }
  return users;
}

Node* Value::only_user() const {
  return users_.size() == 1 ? users_.begin()->second : nullptr;
}

void Value::ReplaceAllUsesWith(const Operand& replacement) {
  if (replacement.value() == this) return;
  // The replacement may be one of the operands that are about to change.
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization)
  const Operand copy = replacement;
  for (Node* user : users()) {
    for (Operand* use :
         FindUses(user->operands_, this, users_.count(user->id_))) {
      user->DropUses(*use);
      *use = copy;
      user->AddUses(*use);
    }
  }
  Value* heir = copy.value();
  for (auto& cell : std::exchange(watchers_, {})) {
    *cell = heir;
    if (heir != nullptr) heir->watchers_.push_back(std::move(cell));
  }
}

Node::Node(Region& parent, NodeKind kind, std::string name)
    : id_(parent.function().next_id_++),
      kind_(kind),
      name_(std::move(name)),
      parent_(&parent) {
  if (kind == NodeKind::kPrimitive) primitive_ = PrimitiveNamed(name_);
  if (kind == NodeKind::kIf || kind == NodeKind::kLoop) {
    regions_.push_back(std::make_unique<Region>(parent.function(), this));
    regions_.push_back(std::make_unique<Region>(parent.function(), this));
  }
}

Node::~Node() {
  for (Value* result : results_) delete result;
}

void Node::AddUses(const Operand& operand) {
  operand.ForEachValue([&](Value* value) { value->users_.emplace(id_, this); });
}

void Node::DropUses(const Operand& operand) {
  operand.ForEachValue(
      [&](Value* value) { value->users_.erase(value->users_.find(id_)); });
}

void Node::DropAllUses() {
  set_operands({});
  for (const auto& region : regions_) {
    for (Node* node : region->nodes()) node->DropAllUses();
  }
}

void Node::set_operands(std::vector<Operand> operands) {
  for (const Operand& operand : operands_) DropUses(operand);
  operands_ = std::move(operands);
  for (const Operand& operand : operands_) AddUses(operand);
}

void Node::set_operand(size_t index, Operand operand) {
  DropUses(operands_.at(index));
  operands_[index] = std::move(operand);
  AddUses(operands_[index]);
}

void Node::ForEachInput(absl::FunctionRef<void(Value*)> visit) const {
  for (const Operand& operand : operands_) operand.ForEachValue(visit);
}

Value* Node::AddResult(Type type) {
  return results_.emplace_back(new Value(std::move(type), this, nullptr));
}

bool Node::HasUsedResults() const {
  return std::ranges::any_of(results_, &Value::is_used);
}

Node* Node::InsertBefore(NodeKind kind, std::string name,
                         std::vector<Operand> operands) {
  Node* node = parent_->Insert(position_, kind, std::move(name));
  node->set_operands(std::move(operands));
  return node;
}

void Node::MoveBefore(Node& other) {
  other.parent_->nodes_.splice(other.position_, parent_->nodes_, position_);
  parent_ = other.parent_;
}

void Node::Erase() {
  CHECK(kind_ != NodeKind::kYield && !HasUsedResults())
      << "erased a node that is in use: " << name_;
  DropAllUses();
  parent_->nodes_.erase(position_);
  delete this;
}

Region::Region(Function& function, Node* owner)
    : function_(function), owner_(owner) {
  Insert(nodes_.end(), NodeKind::kYield, "");
}

Region::~Region() {
  for (Node* node : nodes_) delete node;
  for (Value* argument : arguments_) delete argument;
}

Node* Region::Insert(std::list<Node*>::iterator before, NodeKind kind,
                     std::string name) {
  Node* node = new Node(*this, kind, std::move(name));
  node->position_ = nodes_.insert(before, node);
  return node;
}

Value* Region::AddArgument(Type type) {
  return arguments_.emplace_back(new Value(std::move(type), nullptr, this));
}

bool Region::always_raises() const {
  return nodes_.size() > 1 &&
         (*std::next(nodes_.rbegin()))->kind() == NodeKind::kRaise;
}

std::unique_ptr<Function> Function::Clone() const {
  return Cloner().Clone(*this);
}

std::vector<Node*> CollectPreOrder(const Region& region) {
  std::vector<Node*> all;
  Collect(region, /*outer_first=*/true, all);
  return all;
}

std::vector<Node*> CollectPostOrder(const Region& region) {
  std::vector<Node*> all;
  Collect(region, /*outer_first=*/false, all);
  return all;
}

std::optional<Type> TypeOf(const Operand& operand) {
  if (operand.value() != nullptr) return operand.value()->type();
  if (operand.is_none()) return Type::None();
  if (operand.As<bool>() != nullptr) return Type::Bool();
  if (operand.As<double>() != nullptr) return Type::Float();
  if (const auto* number = operand.As<int64_t>()) return Type::Int(*number);
  return std::nullopt;
}

SizeExpr IntValueOf(const Operand& operand) {
  if (operand.value() != nullptr) return operand.value()->type().int_value();
  if (const auto* number = operand.As<int64_t>()) return *number;
  return SizeExpr::Unknown();
}

}  // namespace wick::ir
