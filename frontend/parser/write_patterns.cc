#include <cstddef>

#include "frontend/parser/source_writer.h"

namespace wick::parser {

using namespace syntax;  // This file names nearly every kind of node.

void SourceWriter::Emit(const MatchValue& node) { Write(node.value); }

void SourceWriter::Emit(const MatchSingleton& node) {
  Write(node.value == ConstantKind::kNone   ? "None"
        : node.value == ConstantKind::kTrue ? "True"
                                            : "False");
}

void SourceWriter::Emit(const MatchSequence& node) {
  Write("[", node.patterns, "]");
}

void SourceWriter::Emit(const MatchMapping& node) {
  const Separator comma;
  Write("{");
  for (size_t i = 0; i < node.keys.size(); ++i) {
    Write(comma, node.keys[i], ": ", node.patterns[i]);
  }
  if (!node.rest.empty()) Write(comma, "**", Identifier{node.rest});
  Write("}");
}

void SourceWriter::Emit(const MatchClass& node) {
  const Separator comma;
  Write(node.cls, "(");
  for (const Pattern* pattern : node.patterns) Write(comma, pattern);
  for (size_t i = 0; i < node.kwd_attrs.size(); ++i) {
    Write(comma, Identifier{node.kwd_attrs[i]}, "=", node.kwd_patterns[i]);
  }
  Write(")");
}

void SourceWriter::Emit(const MatchStar& node) {
  Write(node.name.empty() ? "*_" : "*", Identifier{node.name});
}

void SourceWriter::Emit(const MatchAs& node) {
  if (node.pattern != nullptr) {
    if (node.pattern->Is<MatchOr>()) {
      Write(node.pattern);
    } else {
      WriteClosedPattern(*node.pattern);
    }
    Write(" as ");
  }
  Write(node.name.empty() ? "_" : "", Identifier{node.name});
}

void SourceWriter::Emit(const MatchOr& node) {
  const Separator bar{" | "};
  for (const Pattern* pattern : node.patterns) {
    Write(bar);
    WriteClosedPattern(*pattern);
  }
}

// Puts parentheses around `a | b` and `a as b`.
void SourceWriter::WriteClosedPattern(const Pattern& pattern) {
  const auto* capture = pattern.As<MatchAs>();
  const bool open = pattern.Is<MatchOr>() ||
                    (capture != nullptr && capture->pattern != nullptr);
  Write(open ? "(" : "", &pattern, open ? ")" : "");
}

}  // namespace wick::parser
