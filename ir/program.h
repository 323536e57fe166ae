#ifndef WICK_IR_PROGRAM_H_
#define WICK_IR_PROGRAM_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/graph.h"
#include "ir/tree.h"
#include "ir/weight.h"

namespace wick::ir {

// A parameter of the model's method, as Python declares it.
struct Parameter {
  enum class Kind {
    kPositionalOnly,
    kEither,
    kKeywordOnly,
    kExtraPositional,  // *args, as a tuple.
    kExtraKeywords,    // **kwargs, as a dict.
  };
  std::string name;
  Kind kind = Kind::kEither;
  // Opaque if the example left it out and its default is no constant; every
  // call must then leave it out.
  Tree tree;
  std::optional<Operand> default_value;
};

// An entry point. The function takes the leaves of the parameters, and returns
// those of the result.
struct Method {
  std::string name;
  std::string function;
  std::vector<Parameter> parameters;
  Tree result;

  std::vector<std::string> InputPaths() const;
  std::vector<std::string> OutputPaths() const;
};

// One module of the model, whether or not it was called.
struct ModuleInfo {
  std::string path;
  std::string class_name;
  bool training = false;
  // For a module that stands at several paths: the first of them.
  std::optional<std::string> same_as;
  Metadata metadata;
};

// A name under which the model holds a weight. Tied weights have several.
struct WeightKey {
  enum class Kind {
    kParameter,
    kFixedParameter,  // It does not require gradients.
    kBuffer,
    kTransientBuffer,  // It is not in the `state_dict`.
  };
  std::string key;
  Kind kind = Kind::kParameter;
  std::string weight;
};

// A variable that lasts from call to call.
struct State {
  Type type;
  // It starts as a copy of this weight, or else as `initial_value`.
  std::optional<std::string> initial_weight;
  Operand initial_value;
};

struct Program {
  // Copies the graphs, and shares the weights' numbers.
  Program Clone() const;

  // These return null for an unknown name.
  Function* FindFunction(std::string_view name) const;
  const Method* FindMethod(std::string_view name) const;

  // Adds a weight as `name`, with a suffix if that is taken. Returns its name.
  std::string AddWeight(std::string_view name, Weight weight);

  std::vector<std::unique_ptr<Function>> functions;
  std::vector<Method> methods;
  std::vector<ModuleInfo> modules;  // Parents first, children in their order.
  std::map<std::string, Weight> weights;
  std::vector<WeightKey> keys;
  std::map<std::string, State> states;
  Metadata metadata;
  // A pass has relied on the weights' numbers, so they must no longer change.
  bool frozen = false;
};

std::string_view NameOf(Parameter::Kind kind);
std::string_view NameOf(WeightKey::Kind kind);
std::optional<Parameter::Kind> ParameterKindNamed(std::string_view name);
std::optional<WeightKey::Kind> WeightKeyKindNamed(std::string_view name);

// The method that passes arguments and results straight through to `function`.
Method PlainMethodFor(const Function& function);

}  // namespace wick::ir

#endif  // WICK_IR_PROGRAM_H_
