#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/syntax/walk.h"
#include "passes/manager/manager.h"
#include "passes/source/builder.h"
#include "python/bindings.h"
#include "python/errors.h"

namespace wick::python {
namespace {

namespace py = pybind11;

void Run(syntax::Tree& tree, const std::string& spec, bool is_path) {
  const Pipeline pipeline =
      Unwrap(is_path ? Pipeline::Read(spec) : Pipeline::Resolve(spec),
             "PipelineError");
  Check(RunPipeline(tree, pipeline, parser::Print), "PipelineError");
}

py::bytes RewriteSource(std::string_view text, bool is_decoded,
                        std::string_view file, const std::string& spec,
                        bool is_path) {
  syntax::Tree tree = Unwrap(
      is_decoded ? parser::ParseDecoded(text, file) : parser::Parse(text, file),
      "SourceError");
  Run(tree, spec, is_path);
  return parser::Print(*tree.root);
}

syntax::Node* FindFunction(syntax::Node& node, int line, int column) {
  const bool is_function = node.Is<syntax::FunctionDef>() ||
                           node.Is<syntax::AsyncFunctionDef>() ||
                           node.Is<syntax::Lambda>();
  if (is_function && node.range.line == line && node.range.column == column) {
    return &node;
  }
  syntax::Node* found = nullptr;
  syntax::ForEachChild(node, [&](syntax::Node& child) {
    if (found == nullptr) found = FindFunction(child, line, column);
  });
  return found;
}

// Leaves the function alone in the module, but for an import of the operators.
void Isolate(syntax::Tree& tree, syntax::Node& function) {
  syntax::Block& body = tree.root->body;
  std::erase_if(body, [](const syntax::Stmt* statement) {
    return source::OperatorsImportedBy(*statement).empty();
  });
  auto* lambda = function.As<syntax::Lambda>();
  body.push_back(lambda != nullptr
                     ? tree.arena.New<syntax::ExprStmt>(lambda->range, lambda)
                     : static_cast<syntax::Stmt*>(&function));
}

py::tuple AsTuple(const syntax::SourceRange& range) {
  return py::make_tuple(range.line, range.column, range.end_line,
                        range.end_column);
}

py::object RewriteFunction(std::string_view text, std::string_view file,
                           int line, int column, const std::string& spec) {
  syntax::Tree tree = Unwrap(parser::ParseDecoded(text, file), "SourceError");
  syntax::Node* function = FindFunction(*tree.root, line, column);
  if (function == nullptr) return py::none();
  Isolate(tree, *function);
  Run(tree, spec, /*is_path=*/false);
  std::vector<parser::PrintedRange> ranges;
  const std::string printed = parser::PrintWithRanges(*tree.root, ranges);
  py::dict origins;
  for (const parser::PrintedRange& range : ranges) {
    origins[AsTuple(range.printed)] = AsTuple(range.original);
  }
  return py::make_tuple(printed, origins);
}

}  // namespace

void BindSource(py::module_& module) {
  module.def("rewrite_source", &RewriteSource);
  module.def("rewrite_function", &RewriteFunction);
}

}  // namespace wick::python
