#ifndef WICK_PASSES_PICTURES_DIAGRAM_H_
#define WICK_PASSES_PICTURES_DIAGRAM_H_

#include <deque>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "ir/graph.h"

// What a picture shows, whatever its format. Its texts are the model's bytes as
// they are, so each writer must escape them.
namespace wick::pictures {

struct Box {
  enum class Kind {
    kInput,
    kOutput,
    kOperation,
    kPython,
    kState,
    kCheck,     // A guard or a raise.
    kTest,      // The condition of a branch or a loop.
    kCarried,   // A variable at the start of a turn.
    kJunction,  // The end of a branch or of a turn.
    kFork,      // Where an edge parts.
    kModule,    // One of a single operation has no children, but its `node`.
    kBranch,
    kLoop,
    kSide,  // Of a branch, or a loop's body.
    // Bundles, which the model does not have. They only keep a picture small.
    kRun,     // Loose operations in a row.
    kRepeat,  // Boxes like those before them.
  };

  bool is_bundle() const { return kind == Kind::kRun || kind == Kind::kRepeat; }
  bool Contains(const Box& other) const;
  // Makes this the parent of `child`, after its other children.
  void Adopt(Box& child);

  Kind kind = Kind::kOperation;
  std::string title;
  std::string subtitle;
  std::vector<std::pair<std::string, std::string>> details;
  std::shared_ptr<const ir::SourceLocation> location;
  const ir::Node* node = nullptr;
  // For a module.
  std::string path;
  std::string class_name;
  bool is_standard_layer = false;
  std::vector<const ir::Value*> weights;

  Box* parent = nullptr;
  // Edges only lead to later siblings, except for those that close a loop.
  std::vector<Box*> children;
  bool is_open = false;
};

struct Edge {
  enum class Kind {
    kTensor,
    kNumber,   // It comes from an input or from a tensor's numbers.
    kControl,  // From a test to a side.
    kBack,     // To the next turn.
  };
  Kind kind;
  Box* from;
  Box* to;
  std::string shape;
};

class Diagram {
 public:
  Diagram() = default;
  Diagram(Diagram&&) noexcept = default;

  // A box that belongs to the diagram, but has no parent yet.
  Box& New(Box::Kind kind, std::string title, std::string subtitle = "");
  Box& Add(Box& parent, Box::Kind kind, std::string title,
           std::string subtitle = "");

  // Not drawn itself. It holds the inputs, `subject`, and the outputs.
  Box* top = nullptr;
  Box* subject = nullptr;
  std::vector<Edge> edges;

 private:
  std::deque<Box> boxes_;
};

// `box` and all inside it, parents first.
std::vector<Box*> PreOrder(Box& box);

// The name under which both writers style a kind.
const char* NameOf(Box::Kind kind);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_DIAGRAM_H_
