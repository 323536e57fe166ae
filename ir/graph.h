#ifndef WICK_IR_GRAPH_H_
#define WICK_IR_GRAPH_H_

#include <cstdint>
#include <deque>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"
#include "ir/operand.h"
#include "ir/primitive.h"
#include "ir/tree.h"
#include "ir/type.h"

namespace wick::ir {

class Function;
class Node;
class Region;

// Follows a value when it is replaced, and turns null when it is erased. It is
// no use of the value, so it keeps nothing alive.
class WeakValue {
 public:
  WeakValue() = default;
  explicit WeakValue(Value* value);
  Value* get() const { return cell_ ? *cell_ : nullptr; }

 private:
  std::shared_ptr<Value*> cell_;
};

// A place in the user's source. Lines and columns count from 1.
struct SourceLocation {
  std::string file;
  int line = 0;
  int column = 0;
  int end_column = 0;  // Past the last one; 0 if unknown.
  std::string function;
  std::string text;  // The line itself, for errors on other machines.
};

// One call of a module. The chain of parents is a node's module stack.
struct ModuleCall {
  std::string path;  // Empty for the root.
  int index = 0;     // The number of earlier calls of the same module.
  const ModuleCall* parent = nullptr;
  // A tuple of the positional arguments, as a tuple, and the keywords.
  Tree arguments = Tree::Of(Tree::Kind::kOpaque);
  Tree result = Tree::Of(Tree::Kind::kOpaque);
  std::vector<WeakValue> leaves;  // Those of `arguments`, then of `result`.
  Metadata metadata;
};

// Where a node came from. A new node takes that of the node it replaces.
struct Origin {
  std::shared_ptr<const SourceLocation> location;
  const ModuleCall* call = nullptr;
};

// What the model had set around an operator.
struct Mode {
  enum class Grad {
    kInherit,
    kOff,             // Under the model's own `no_grad`.
    kCustomBackward,  // In the forward of an `autograd.Function`.
  };
  Grad grad = Grad::kInherit;
  std::optional<DType> autocast;

  friend bool operator==(const Mode&, const Mode&) = default;
};

// A result of a node, or an argument of a region.
class Value {
 public:
  Value(Type type, Node* node, Region* region)
      : type_(std::move(type)), node_(node), region_(region) {}
  Value(const Value&) = delete;
  Value& operator=(const Value&) = delete;
  ~Value();

  const Type& type() const { return type_; }
  void set_type(Type type) { type_ = std::move(type); }
  // A hint for the printer: it may be empty, and need not be unique.
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }

  // The producer, or null for an argument.
  Node* node() const { return node_; }
  Region& region() const;

  bool is_used() const { return !users_.empty(); }
  // Each user once, oldest first.
  std::vector<Node*> users() const;
  // The user, if the value is used in just one place.
  Node* only_user() const;

  void ReplaceAllUsesWith(const Operand& replacement);

 private:
  friend class Node;
  friend class WeakValue;

  Type type_;
  std::string name_;
  Node* node_;
  Region* region_;
  std::multimap<int64_t, Node*> users_;  // By id, once per use.
  std::vector<std::shared_ptr<Value*>> watchers_;
};

enum class NodeKind {
  kOperator,    // name: "aten.add.Tensor". Trailing defaults may be left out.
  kPrimitive,   // See Primitive.
  kParam,       // name: a weight.
  kReadState,   // name: a state.
  kWriteState,  // name: a state. Operands: its new value.
  kCall,        // name: a function.
  kGuard,       // name: the question. Operands: a number, and what it must be.
  kRaise,       // name: the exception's class. Operands: its message's parts.
  kIf,          // Operands: the condition. Regions: then, else.
  // Operands: what is carried into the first turn. The first region takes what
  // is carried and yields whether to go on. The second sees the first's values
  // and yields what is carried next. Results: what was carried at the end.
  kLoop,
  kYield,  // Ends each region.
};

class Node {
 public:
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  ~Node();

  NodeKind kind() const { return kind_; }
  const std::string& name() const { return name_; }
  void set_name(std::string name) { name_ = std::move(name); }
  // Null unless this is a primitive with a valid name.
  std::optional<Primitive> primitive() const { return primitive_; }
  bool IsOperator(std::string_view name) const {
    return kind_ == NodeKind::kOperator && name_ == name;
  }

  const std::vector<Operand>& operands() const { return operands_; }
  const Operand& operand(size_t index) const { return operands_.at(index); }
  void set_operands(std::vector<Operand> operands);
  void set_operand(size_t index, Operand operand);
  void ForEachInput(absl::FunctionRef<void(Value*)> visit) const;

  const std::vector<Value*>& results() const { return results_; }
  Value* result(size_t index = 0) const { return results_.at(index); }
  Value* AddResult(Type type);
  bool HasUsedResults() const;

  const std::vector<std::unique_ptr<Region>>& regions() const {
    return regions_;
  }
  Region& region(size_t index) const { return *regions_.at(index); }

  Region& parent() const { return *parent_; }
  // Makes a node just before this one. An `if` or a `loop` gets empty regions.
  Node* InsertBefore(NodeKind kind, std::string name,
                     std::vector<Operand> operands);
  void MoveBefore(Node& other);
  // Destroys the node and all that it contains. Its results must be unused.
  void Erase();

  Origin origin;
  Mode mode;
  Metadata metadata;

 private:
  friend class Region;
  friend class Value;

  Node(Region& parent, NodeKind kind, std::string name);
  void AddUses(const Operand& operand);
  void DropUses(const Operand& operand);
  void DropAllUses();

  int64_t id_;
  NodeKind kind_;
  std::string name_;
  std::optional<Primitive> primitive_;
  std::vector<Operand> operands_;
  std::vector<Value*> results_;  // Owned.
  std::vector<std::unique_ptr<Region>> regions_;
  Region* parent_;
  std::list<Node*>::iterator position_;
};

// A sequence of nodes that ends in a yield. It sees the values around it.
class Region {
 public:
  Region(Function& function, Node* owner);
  Region(const Region&) = delete;
  Region& operator=(const Region&) = delete;
  ~Region();

  Function& function() const { return function_; }
  // Null for a function's body.
  Node* owner() const { return owner_; }

  const std::vector<Value*>& arguments() const { return arguments_; }
  Value* AddArgument(Type type);

  // The yield is the last of them.
  const std::list<Node*>& nodes() const { return nodes_; }
  Node& yield() const { return *nodes_.back(); }
  Node* Append(NodeKind kind, std::string name, std::vector<Operand> operands) {
    return yield().InsertBefore(kind, std::move(name), std::move(operands));
  }
  // Whether it ends in a raise, so that its yield is never reached.
  bool always_raises() const;

 private:
  friend class Node;

  Node* Insert(std::list<Node*>::iterator before, NodeKind kind,
               std::string name);

  Function& function_;
  Node* owner_;
  std::vector<Value*> arguments_;  // Owned.
  std::list<Node*> nodes_;         // Owned.
};

class Function {
 public:
  explicit Function(std::string name)
      : name_(std::move(name)), body_(*this, nullptr) {}

  const std::string& name() const { return name_; }
  Region& body() { return body_; }
  const Region& body() const { return body_; }

  std::unique_ptr<Function> Clone() const;

  std::vector<Type> result_types;
  // In the order in which they began. Adding one moves no other.
  std::deque<ModuleCall> calls;

 private:
  friend class Node;

  std::string name_;
  int64_t next_id_ = 0;
  Region body_;
};

// Every node, yields too, in the order of the text form.
std::vector<Node*> CollectPreOrder(const Region& region);
// The same, but each node comes after those inside it, so that erasing one
// frees none that is still to come.
std::vector<Node*> CollectPostOrder(const Region& region);

// The type of a value or of a constant number, or None. Null for all else.
std::optional<Type> TypeOf(const Operand& operand);
// The number that an int holds; unknown for any other operand.
SizeExpr IntValueOf(const Operand& operand);

}  // namespace wick::ir

#endif  // WICK_IR_GRAPH_H_
