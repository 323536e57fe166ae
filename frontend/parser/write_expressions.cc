#include <algorithm>
#include <string_view>
#include <vector>

#include "frontend/parser/source_writer.h"

namespace wick::parser {

using namespace syntax;  // This file names nearly every kind of node.

using enum Precedence;

namespace {

template <typename T>
bool HasElement(const Tuple& tuple) {
  return std::ranges::any_of(tuple.elts,
                             [](const Expr* expr) { return expr->Is<T>(); });
}

}  // namespace

Precedence SourceWriter::PrecedenceOf(const Expr& expr) {
  switch (expr.kind) {
    case Kind::kNamedExpr:
      return kNamed;
    case Kind::kYield:
    case Kind::kYieldFrom:
      return kYield;
    case Kind::kTuple:
      return expr.As<Tuple>()->elts.empty() ? kPrimary : kTuple;
    case Kind::kLambda:
    case Kind::kIfExp:
      return kConditional;
    case Kind::kBoolOp:
      return syntax::PrecedenceOf(expr.As<BoolOp>()->op);
    case Kind::kCompare:
      return kCompare;
    case Kind::kBinOp:
      return syntax::PrecedenceOf(expr.As<BinOp>()->op);
    case Kind::kUnaryOp:
      return syntax::PrecedenceOf(expr.As<UnaryOp>()->op);
    case Kind::kAwait:
      return kAwait;
    case Kind::kConstant:  // A pass may spell a negative number as one literal.
      return expr.As<Constant>()->spelling.starts_with('-') ? kUnary : kPrimary;
    default:
      return kPrimary;
  }
}

void SourceWriter::WriteArguments(const std::vector<Expr*>& args,
                                  const std::vector<Keyword*>& keywords) {
  Write("(", args, args.empty() || keywords.empty() ? "" : ", ", keywords, ")");
}

void SourceWriter::WriteParameter(const Arg& parameter, const Expr* value) {
  Emit(parameter);
  WriteOptional(parameter.annotation != nullptr ? " = " : "=", value);
}

void SourceWriter::WriteClauses(const std::vector<Comprehension*>& clauses) {
  for (const Comprehension* clause : clauses) Write(" ", clause);
}

void SourceWriter::Emit(const Arg& node) {
  Write(Identifier{node.arg});
  WriteOptional(": ", node.annotation);
}

void SourceWriter::Emit(const Arguments& node) {
  const Separator comma;
  size_t remaining = node.posonlyargs.size() + node.args.size();
  const auto write_positional = [&](const Arg* parameter) {
    const size_t defaults = node.defaults.size();
    Write(comma);
    WriteParameter(*parameter, remaining <= defaults
                                   ? node.defaults[defaults - remaining]
                                   : nullptr);
    --remaining;
  };
  std::ranges::for_each(node.posonlyargs, write_positional);
  if (!node.posonlyargs.empty()) Write(comma, "/");
  std::ranges::for_each(node.args, write_positional);
  if (node.vararg != nullptr) {
    Write(comma, "*", node.vararg);
  } else if (!node.kwonlyargs.empty()) {
    Write(comma, "*");
  }
  for (size_t i = 0; i < node.kwonlyargs.size(); ++i) {
    Write(comma);
    WriteParameter(*node.kwonlyargs[i], node.kw_defaults[i]);
  }
  if (node.kwarg != nullptr) Write(comma, "**", node.kwarg);
}

void SourceWriter::Emit(const Keyword& node) {
  Write(Identifier{node.arg}, node.arg.empty() ? "**" : "=", node.value);
}

void SourceWriter::Emit(const Comprehension& node) {
  Write(node.is_async ? "async for " : "for ", Operand{node.target, kTuple},
        " in ", Operand{node.iter, kOr});
  for (const Expr* test : node.ifs) Write(" if ", Operand{test, kOr});
}

void SourceWriter::Emit(const BoolOp& node) {
  const Separator op{node.op == BoolOperator::kAnd ? " and " : " or "};
  for (const Expr* value : node.values) {
    Write(op, Operand{value, OperandPrecedence(node.op)});
  }
}

void SourceWriter::Emit(const NamedExpr& node) {
  Write(node.target, " := ", node.value);
}

void SourceWriter::Emit(const BinOp& node) {
  Write(Operand{node.left, LeftOperandPrecedence(node.op)}, " ",
        Spelling(node.op), " ",
        Operand{node.right, RightOperandPrecedence(node.op)});
}

void SourceWriter::Emit(const UnaryOp& node) {
  Write(Spelling(node.op), node.op == UnaryOperator::kNot ? " " : "",
        Operand{node.operand, syntax::PrecedenceOf(node.op)});
}

void SourceWriter::Emit(const Lambda& node) {
  Write("lambda ", node.args);
  if (text_.ends_with(' ')) text_.pop_back();  // It has no parameters.
  Write(": ", node.body);
}

void SourceWriter::Emit(const IfExp& node) {
  Write(Operand{node.body, kOr}, " if ", Operand{node.test, kOr}, " else ",
        node.orelse);
}

void SourceWriter::Emit(const Dict& node) {
  const Separator comma;
  Write("{");
  for (size_t i = 0; i < node.keys.size(); ++i) {
    if (node.keys[i] == nullptr) {
      Write(comma, "**", Operand{node.values[i], kBitOr});
    } else {
      Write(comma, node.keys[i], ": ", node.values[i]);
    }
  }
  Write("}");
}

void SourceWriter::Emit(const Set& node) {
  // `{}` would be a dict, and the name `set` may be shadowed.
  Write("{", node.elts, node.elts.empty() ? "*()}" : "}");
}

void SourceWriter::Emit(const ComprehensionFields& node) {
  const std::string_view brackets = node.Is<ListComp>()  ? "[]"
                                    : node.Is<SetComp>() ? "{}"
                                                         : "()";
  Write(brackets.substr(0, 1), node.elt);
  WriteClauses(node.generators);
  Write(brackets.substr(1));
}

void SourceWriter::Emit(const DictComp& node) {
  Write("{", node.key, ": ", node.value);
  WriteClauses(node.generators);
  Write("}");
}

void SourceWriter::Emit(const Await& node) {
  Write("await ", Operand{node.value, kPrimary});
}

void SourceWriter::Emit(const Yield& node) {
  Write("yield");
  WriteOptional(" ", node.value, kTuple);
}

void SourceWriter::Emit(const YieldFrom& node) {
  Write("yield from ", node.value);
}

void SourceWriter::Emit(const Compare& node) {
  Write(Operand{node.left, kBitOr});
  for (size_t i = 0; i < node.ops.size(); ++i) {
    Write(" ", Spelling(node.ops[i]), " ",
          Operand{node.comparators[i], kBitOr});
  }
}

void SourceWriter::Emit(const Call& node) {
  Write(Operand{node.func, kPrimary});
  if (node.keywords.empty() && node.args.size() == 1 &&
      node.args[0]->Is<GeneratorExp>()) {
    Write(node.args[0]);  // It has parentheses of its own.
  } else {
    WriteArguments(node.args, node.keywords);
  }
}

void SourceWriter::Emit(const JoinedStr& node) {
  const std::string_view opening = node.opening;
  if (opening.empty()) {
    const Separator space{" "};
    for (const Node* literal : node.values) Write(space, literal);
    return;
  }
  Write(opening);
  for (const Node* value : node.values) Write(value);
  Write(opening.substr(opening.find_first_of("'\"")));
}

void SourceWriter::Emit(const FormattedValue& node) {
  Write("{");
  const size_t start = text_.size();
  // Any looser, and the colon of a lambda would start the format spec.
  Write(Operand{node.value, kOr});
  if (text_[start] == '{') InsertSpace(start);  // `{{` is a brace.
  if (node.conversion != 0) text_ += {'!', node.conversion};
  if (node.format_spec != nullptr) {
    Write(":");
    for (const Node* value : node.format_spec->values) Write(value);
  }
  Write("}");
}

void SourceWriter::Emit(const Constant& node) {
  switch (node.type) {
    case ConstantKind::kNone:
      return Write("None");
    case ConstantKind::kTrue:
      return Write("True");
    case ConstantKind::kFalse:
      return Write("False");
    case ConstantKind::kEllipsis:
      return Write("...");
    default:
      return Write(node.spelling);
  }
}

void SourceWriter::Emit(const Attribute& node) {
  const auto* constant = node.value->As<Constant>();
  if (constant != nullptr && constant->type == ConstantKind::kInt) {
    Write("(", node.value, ")");  // `1.` would be a float.
  } else {
    Write(Operand{node.value, kPrimary});
  }
  Write(".", Identifier{node.attr});
}

void SourceWriter::Emit(const Subscript& node) {
  // Before Python 3.11 a star needs the parentheses, which a slice forbids.
  const auto* tuple = node.slice->As<Tuple>();
  const bool parenthesize = tuple != nullptr && HasElement<Starred>(*tuple) &&
                            !HasElement<Slice>(*tuple);
  Write(Operand{node.value, kPrimary}, "[",
        Operand{node.slice, parenthesize ? kConditional : kTuple}, "]");
}

void SourceWriter::Emit(const Starred& node) {
  Write("*", Operand{node.value, kBitOr});
}

void SourceWriter::Emit(const Name& node) { Write(Identifier{node.id}); }

void SourceWriter::Emit(const List& node) { Write("[", node.elts, "]"); }

void SourceWriter::Emit(const Tuple& node) {
  if (node.elts.empty()) Write("()");
  Write(node.elts, node.elts.size() == 1 ? "," : "");
}

void SourceWriter::Emit(const Slice& node) {
  WriteOptional("", node.lower);
  Write(":");
  WriteOptional("", node.upper);
  WriteOptional(":", node.step);
}

}  // namespace wick::parser
