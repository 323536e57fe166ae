#include "runtime/module_tree.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"
#include "ir/diagnostic.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "runtime/arguments.h"
#include "runtime/setup.h"
#include "runtime/tree/engine.h"
#include "runtime/tree/python_code.h"

namespace wick {
namespace {

using runtime::Stack;
using Result = absl::StatusOr<c10::IValue>;

// What has been done to one module.
struct Edits {
  bool empty() const {
    return !replacement && pre_hooks.empty() && hooks.empty();
  }

  Result Around(
      ModuleArguments arguments,
      absl::FunctionRef<Result(const ModuleArguments&)> run_graph) const {
    for (const auto& [number, hook] : pre_hooks)
      WICK_RETURN_IF_ERROR(hook(arguments));
    WICK_ASSIGN_OR_RETURN(c10::IValue result, replacement
                                                  ? replacement(arguments)
                                                  : run_graph(arguments));
    for (const auto& [number, hook] : hooks)
      WICK_RETURN_IF_ERROR(hook(arguments, result));
    return result;
  }

  InterpreterModule::Replacement replacement;
  std::map<int64_t, InterpreterModule::PreHook> pre_hooks;
  std::map<int64_t, InterpreterModule::Hook> hooks;
};

absl::StatusOr<runtime::Arguments> Flatten(const ModuleArguments& arguments) {
  return runtime::FlattenArguments(arguments.positional, arguments.keywords);
}

ModuleArguments ArgumentsOf(const tree::Invocation& invocation) {
  const c10::IValue both = runtime::NestResult(invocation.site().arguments,
                                               invocation.inputs(), {}, {});
  const auto& groups = both.toTupleRef().elements();
  ModuleArguments arguments{groups[0].toTupleRef().elements().vec()};
  for (const auto& entry : groups[1].toGenericDict())
    arguments.keywords.emplace_back(entry.key().toStringRef(), entry.value());
  return arguments;
}

tree::Interceptor InterceptorFor(Edits edits) {
  return [edits = std::move(edits)](tree::Invocation& invocation)
             -> absl::StatusOr<runtime::Arguments> {
    auto run_graph = [&](const ModuleArguments& arguments) -> Result {
      WICK_ASSIGN_OR_RETURN(const runtime::Arguments flat, Flatten(arguments));
      WICK_ASSIGN_OR_RETURN(const Stack leaves, invocation.Proceed(flat, {}));
      return runtime::NestResult(invocation.site().result, leaves, {}, {});
    };
    const ModuleArguments given = ArgumentsOf(invocation);
    WICK_ASSIGN_OR_RETURN(const c10::IValue result,
                          edits.Around(given, run_graph));
    WICK_ASSIGN_OR_RETURN(const runtime::Arguments after, Flatten(given));
    WICK_RETURN_IF_ERROR(invocation.CheckUnchanged(after));
    return runtime::FlattenArguments({result}, {});
  };
}

// It does not change once a call may have seen it.
struct Version {
  std::map<int, Edits> edits;
  tree::Interceptors interceptors;
};

}  // namespace

struct InterpreterModule::Tree {
  const tree::Layout& layout() const { return engine->layout(); }

  std::shared_ptr<const Version> Current() {
    const std::lock_guard lock(mutex);
    return version;
  }

  // `change` gets a number that no other change has had.
  int64_t Edit(int module, absl::FunctionRef<void(Edits&, int64_t)> change) {
    const std::lock_guard lock(mutex);
    auto next = std::make_shared<Version>(*version);
    change(next->edits[module], ++edit_count);
    next->interceptors[module] = InterceptorFor(next->edits[module]);
    if (next->edits[module].empty()) {
      next->edits.erase(module);
      next->interceptors.erase(module);
    }
    version = std::move(next);
    return edit_count;
  }

  std::unique_ptr<tree::Engine> engine;
  std::mutex mutex;
  std::shared_ptr<const Version> version = std::make_shared<Version>();
  int64_t edit_count = 0;
};

absl::StatusOr<InterpreterModule> InterpreterModule::Create(
    std::shared_ptr<const ir::Program> program, const ModuleOptions& options) {
  auto made = std::make_shared<Tree>();
  WICK_ASSIGN_OR_RETURN(made->engine,
                        tree::Engine::Create(std::move(program), options));
  return InterpreterModule(std::move(made), 0);
}

const std::string& InterpreterModule::path() const {
  return tree_->layout().PathOf(index_);
}

std::string InterpreterModule::type_name() const {
  return absl::StrReplaceAll(tree_->layout().modules[index_].info->class_name,
                             {{":", "."}});
}

std::vector<std::pair<std::string, InterpreterModule>>
InterpreterModule::Children() const {
  std::vector<std::pair<std::string, InterpreterModule>> children;
  for (const auto& [name, index] : tree_->layout().modules[index_].children)
    children.emplace_back(name, InterpreterModule(tree_, index));
  return children;
}

absl::StatusOr<InterpreterModule> InterpreterModule::Find(
    std::string_view path) const {
  int index = index_;
  for (std::string_view step : absl::StrSplit(path, '.', absl::SkipEmpty())) {
    std::vector<std::string> names;
    const auto& children = tree_->layout().modules[index].children;
    names.reserve(children.size());
    for (const auto& [name, child] : children) names.push_back(name);
    const auto found = std::ranges::find(names, step);
    if (found == names.end()) {
      return absl::NotFoundError(
          absl::StrCat(ir::SelfPath(tree_->layout().PathOf(index)),
                       " has no child '", step, "'", DidYouMean(step, names)));
    }
    index = children[found - names.begin()].second;
  }
  return InterpreterModule(tree_, index);
}

Result InterpreterModule::Call(const std::vector<c10::IValue>& arguments,
                               const Keywords& keywords,
                               const CallOptions& options) const {
  const std::shared_ptr<const Version> version = tree_->Current();
  tree::Engine& engine = *tree_->engine;
  auto run_graph = [&](const ModuleArguments& given) -> Result {
    WICK_ASSIGN_OR_RETURN(const runtime::Arguments flat, Flatten(given));
    if (index_ != 0) {
      WICK_ASSIGN_OR_RETURN(const tree::Site* site,
                            engine.Choose(index_, flat));
      WICK_ASSIGN_OR_RETURN(
          const Stack leaves,
          engine.CallAlone(*site, flat, version->interceptors, options));
      return runtime::NestResult(site->result, leaves, {}, {});
    }
    WICK_ASSIGN_OR_RETURN(const ir::Method* method,
                          engine.FindMethod(options.method));
    runtime::ContainerNumbers numbers;
    WICK_ASSIGN_OR_RETURN(Stack inputs,
                          runtime::BindArguments(*method, flat, &numbers));
    WICK_ASSIGN_OR_RETURN(const Stack leaves,
                          engine.CallModel(*method, std::move(inputs),
                                           version->interceptors, options));
    return runtime::NestResult(method->result, leaves, flat.containers,
                               numbers);
  };
  return runtime::WithoutThrowing([&]() -> Result {
    const auto edits = version->edits.find(index_);
    return edits == version->edits.end()
               ? run_graph({arguments, keywords})
               : edits->second.Around({arguments, keywords}, run_graph);
  });
}

absl::Status InterpreterModule::Replace(Replacement replacement) const {
  if (replacement)
    WICK_RETURN_IF_ERROR(tree_->engine->CheckReplacement(index_));
  tree_->Edit(index_,
              [&](Edits& edits, int64_t) { edits.replacement = replacement; });
  return absl::OkStatus();
}

absl::StatusOr<int64_t> InterpreterModule::AddPreHook(PreHook hook) const {
  WICK_RETURN_IF_ERROR(tree_->engine->CheckHook(index_));
  return tree_->Edit(index_, [&](Edits& edits, int64_t number) {
    edits.pre_hooks[number] = hook;
  });
}

absl::StatusOr<int64_t> InterpreterModule::AddHook(Hook hook) const {
  WICK_RETURN_IF_ERROR(tree_->engine->CheckHook(index_));
  return tree_->Edit(index_, [&](Edits& edits, int64_t number) {
    edits.hooks[number] = hook;
  });
}

void InterpreterModule::RemoveHook(int64_t number) const {
  tree_->Edit(index_, [&](Edits& edits, int64_t) {
    edits.pre_hooks.erase(number);
    edits.hooks.erase(number);
  });
}

Keywords InterpreterModule::Attributes() const {
  Keywords attributes;
  for (const int index : tree_->layout().modules[index_].attributes) {
    const tree::Attribute& attribute = tree_->layout().attributes[index];
    if (!attribute.states.empty() || !tree_->layout().program->frozen)
      attributes.emplace_back(attribute.name, tree_->engine->Get(index));
  }
  return attributes;
}

absl::Status InterpreterModule::SetAttribute(std::string_view name,
                                             const c10::IValue& value) const {
  std::vector<std::string> names;
  for (const int index : tree_->layout().modules[index_].attributes) {
    if (names.emplace_back(tree_->layout().attributes[index].name) == name)
      return runtime::WithoutThrowing(
          [&] { return tree_->engine->Set(index, value); });
  }
  return absl::NotFoundError(absl::StrCat(ir::SelfPath(path()),
                                          " has no attribute '", name, "'",
                                          DidYouMean(name, names)));
}

std::string InterpreterModule::Print() const {
  const std::shared_ptr<const Version> version = tree_->Current();
  const auto edits = version->edits.find(index_);
  const bool is_replaced =
      edits != version->edits.end() && edits->second.replacement;
  const std::string name = type_name();
  std::string body = is_replaced ? "# replaced\n"
                                 : tree::ReadableCode(tree_->layout(), index_,
                                                      /*with_devices=*/false);
  for (const auto& [step, child] : Children()) {
    // One that stands at several paths is shown at the first.
    if (!is_replaced && child.path() == ir::JoinPath(path(), step))
      absl::StrAppend(&body, body.empty() ? "" : "\n", child.Print());
  }
  std::string text = absl::StrCat("class ", name.substr(name.rfind('.') + 1),
                                  ":  # ", ir::SelfPath(path()), "\n");
  if (body.empty()) body = "pass\n";
  body.pop_back();
  for (std::string_view line : absl::StrSplit(body, '\n'))
    absl::StrAppend(&text, line.empty() ? "" : "    ", line, "\n");
  return text;
}

}  // namespace wick
