#include "tools/command/rewrite_command.h"

#include <iostream>

#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"
#include "ir/support/files.h"
#include "passes/manager/manager.h"
#include "tools/command/terminal.h"
#include "tools/command/unified_diff.h"

namespace wick::command {

absl::Status Rewrite(const RewriteFlags& flags) {
  WICK_ASSIGN_OR_RETURN(const Pipeline pipeline,
                        Pipeline::Resolve(flags.pipeline));
  WICK_ASSIGN_OR_RETURN(const std::string bytes, ReadFile(flags.file));
  WICK_ASSIGN_OR_RETURN(syntax::Tree tree, parser::Parse(bytes, flags.file));
  // Against the file itself, comments and layout would drown the changes.
  const std::string before = parser::Print(*tree.root);
  WICK_RETURN_IF_ERROR(
      RunPipeline(tree, pipeline, parser::Print, {flags.dump_directory}));
  std::string text = parser::Print(*tree.root);
  if (flags.diff) {
    text = UnifiedDiff(before, text, flags.file, flags.file + " (rewritten)");
  }
  if (!flags.output.empty()) return WriteFileAtomically(flags.output, text);
  if (flags.diff) {
    PrintDiff(text);
  } else {
    std::cout << text;
  }
  return absl::OkStatus();
}

}  // namespace wick::command
