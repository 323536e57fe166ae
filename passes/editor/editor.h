#ifndef WICK_PASSES_EDITOR_EDITOR_H_
#define WICK_PASSES_EDITOR_EDITOR_H_

#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <variant>
#include <vector>

#include "absl/container/flat_hash_map.h"
#include "absl/functional/function_ref.h"
#include "absl/status/statusor.h"
#include "ir/node_names.h"
#include "ir/program.h"
#include "passes/editor/splicing.h"

namespace wick::editing {

// These stay valid across edits, and give an error once their node is gone.
using NodeId = int;
// A node's result; or, with index -1, -2..., an argument of a yield's region.
using ValueId = std::pair<NodeId, int>;

struct CallId {
  std::string function;
  std::string path;
  int index = 0;
};

// A value, or the name of a weight.
using Input = std::variant<ValueId, std::string>;

// Captured code, and what it is to be given. If it has a module at
// kPieceModule, that joins the program's tree.
struct Piece {
  std::shared_ptr<const ir::Program> program;
  std::vector<Input> inputs;
};

// Edits a copy of a program for callers whose requests may be wrong. Each edit
// keeps the program valid and its types true, or fails and changes nothing.
class Editor {
 public:
  Editor(const ir::Program& program, SizeRule rule);

  // Any edit invalidates all pointers into it.
  const ir::Program& program() const { return program_; }
  absl::StatusOr<ir::Node*> Find(NodeId id) const;
  absl::StatusOr<ir::Value*> Find(ValueId id) const;
  absl::StatusOr<const ir::ModuleCall*> Find(const CallId& id) const;
  NodeId IdOf(const ir::Node& node) const { return ids_.at(&node); }
  ValueId IdOf(const ir::Value& value) const;
  const std::string& NameOf(NodeId id) const { return entries_.at(id).name; }

  // An absent value removes the key.
  absl::Status Annotate(NodeId node, const std::string& key,
                        const std::optional<ir::Operand>& value);
  absl::Status AnnotateModule(const std::string& path, const std::string& key,
                              const std::optional<ir::Operand>& value);
  void AnnotateProgram(const std::string& key,
                       const std::optional<ir::Operand>& value);

  // The first node that sees all of `values`.
  absl::StatusOr<NodeId> FirstPlaceFor(
      const std::vector<ValueId>& values) const;
  // Puts a piece before `place`, with the source line and the gradient mode of
  // `like`. Returns its results.
  absl::StatusOr<std::vector<ValueId>> Insert(const Piece& piece, NodeId place,
                                              NodeId like);
  // By default in all users but those that `heir` is computed from.
  absl::Status ReplaceUses(ValueId value, ValueId heir,
                           const std::optional<std::vector<NodeId>>& users);
  // For an operand and a value of the very same tensor type.
  absl::Status SetOperand(NodeId node, size_t index, const Input& input);
  absl::Status Erase(const std::vector<NodeId>& nodes, bool force);
  // With `keeps_id`, the piece's node of the same operator takes over the id.
  absl::Status Replace(NodeId node, const Piece& piece, bool force,
                       bool keeps_id);
  absl::Status ReplaceCall(const CallId& call, const Piece& piece, bool force);
  // It takes a piece for each of the module's calls.
  absl::Status ReplaceModule(const std::string& path,
                             const std::vector<std::pair<CallId, Piece>>& calls,
                             bool force);

  absl::Status AddWeight(const std::string& key, ir::WeightKey::Kind kind,
                         const ir::Weight& weight);
  absl::Status SetWeight(const std::string& name, const ir::Weight& weight);

  // A copy of the program as it stands. Editing may go on.
  absl::StatusOr<ir::Program> Commit() const;

 private:
  struct Entry {
    ir::Node* node;  // Null once it is gone.
    std::string name;
    int edit;  // The one that has made it.
  };

  void Index();
  absl::Status CheckEditable() const;
  absl::Status Transact(absl::FunctionRef<absl::Status()> edit);
  absl::StatusOr<std::vector<ir::Value*>> Resolve(
      const std::vector<Input>& inputs, ir::Node& place);
  absl::Status TakeOverCall(const CallId& id, const Piece& piece,
                            const std::string& module_path, bool force);
  std::vector<ir::Node*> UsersToRedirect(const ir::Value& value,
                                         const ir::Value& heir) const;

  ir::Program program_;
  SizeRule rule_;
  std::vector<Entry> entries_;
  absl::flat_hash_map<const ir::Node*, NodeId> ids_;
  ir::NodeNamer namer_;
  int edits_ = 0;  // Those that may change what the program computes.
};

}  // namespace wick::editing

#endif  // WICK_PASSES_EDITOR_EDITOR_H_
