#include "runtime/tree/engine.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/support/spelling.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "ir/verifier.h"
#include "runtime/call_modes.h"
#include "runtime/code.h"
#include "runtime/interpreter.h"
#include "runtime/setup.h"
#include "runtime/stopping.h"
#include "runtime/tree/boundary_checks.h"
#include "runtime/tree/site_modes.h"
#include "runtime/tree/write_watch.h"

namespace wick::tree {
namespace {

using runtime::Arguments;
using runtime::Stack;
using runtime::WithoutThrowing;

constexpr int kMaxCallDepth = 500;

// Whether `value` may be held where `type` is declared.
std::string FindMisfit(const ir::Type& type, const c10::IValue& value,
                       const runtime::DeviceMap& devices) {
  std::vector<SizeEquation> equations;
  std::string fault = FindMismatch(type, value, devices, &equations);
  if (!fault.empty() || CanExplain(equations, {}, {})) return fault;
  return absl::StrCat("is ", Describe(value), ", where the program has ",
                      type.ToString());
}

}  // namespace

struct Engine::Shared {
  const ir::State& state(int index) const { return *states[index]; }

  runtime::Setup setup;
  Layout layout;
  std::vector<const ir::State*> states;
  std::vector<runtime::Code> functions;
  std::vector<runtime::CallModes> modes;  // For each function.
};

// One call from outside, with all the calls of modules that it makes.
class Run final : public runtime::Surroundings {
 public:
  Run(Engine& engine, const Interceptors& interceptors)
      : engine_(engine),
        shared_(*engine.shared_),
        interceptors_(&interceptors) {}

  absl::StatusOr<Stack> Start(const ir::Method& method, int function,
                              Stack inputs, const CallOptions& options,
                              bool is_alone) {
    is_altered_ = is_alone;
    const auto& arguments =
        shared_.layout.program->functions[function]->body().arguments();
    for (size_t i = 0; i < inputs.size(); ++i)
      Guess(arguments[i]->type(), inputs[i]);
    const runtime::StopScope stop(runtime::StopCheckFor(options));
    std::unique_lock turn(engine_.turn_, std::defer_lock);
    if (!engine_.states_.empty()) WICK_RETURN_IF_ERROR(runtime::TakeTurn(turn));
    WICK_ASSIGN_OR_RETURN(
        Stack results,
        shared_.modes[function].Run(
            method, std::move(inputs), engine_.states_, [&](Stack own) {
              shared_.setup.BeginCall(options);
              return Interpret(function, std::move(own));
            }));
    WICK_RETURN_IF_ERROR(CheckStates());
    return results;
  }

  absl::StatusOr<c10::IValue> Weight(const ir::Node& node) override {
    const int index = shared_.layout.attribute_of.at(&node);
    std::unique_lock lock(engine_.weights_mutex_);
    c10::IValue weight = engine_.weights_[index];
    lock.unlock();
    // Its dtype and its sizes can change in place, as by `half()`.
    const at::Tensor& tensor = weight.toTensor();
    const ir::Type& type = node.result()->type();
    if (tensor.scalar_type() == ir::ToScalarType(type.dtype()) &&
        std::ranges::equal(tensor.sizes(), type.sizes(), {}, {},
                           &ir::SizeExpr::offset)) {
      return weight;
    }
    return absl::FailedPreconditionError(absl::StrCat(
        "weight '", node.name(), "' is no longer ", type.ToString(),
        "; change the eager model, and capture it again"));
  }

  absl::StatusOr<Stack> Call(const runtime::Instruction& call,
                             Stack operands) override {
    const auto found = shared_.layout.site_of.find(call.node);
    if (found == shared_.layout.site_of.end())
      return Interpret(call.target, std::move(operands));
    const Site& site = shared_.layout.sites[found->second];
    const auto interceptor = interceptors_->find(site.module);
    const bool is_intercepted =
        interceptor != interceptors_->end() && interceptor->second;
    if (interceptors_->empty() && !is_altered_)
      return Interpret(call.target, std::move(operands));
    WICK_ASSIGN_OR_RETURN(
        Stack results,
        is_intercepted
            ? SiteCall(*this, site, operands).Run(interceptor->second)
            : Enter(site, operands));
    if (is_altered_ && (is_intercepted || site.checks_exit))
      WICK_RETURN_IF_ERROR(ChecksOf(site).CheckExit(operands, results));
    return results;
  }

 private:
  class SiteCall final : public Invocation {
   public:
    SiteCall(tree::Run& run, const Site& site, const Stack& operands)
        : run_(run), site_(site), operands_(operands) {}

    absl::StatusOr<Stack> Run(const Interceptor& interceptor) {
      std::optional<SiteModes> modes(std::in_place, site_, run_.callers_keys_,
                                     run_.shared_.setup.device.type());
      const Layout& layout = run_.shared_.layout;
      if (layout.is_rewritten) watch_.Start(inputs());
      WICK_ASSIGN_OR_RETURN(const Arguments result, interceptor(*this));
      modes.reset();
      WICK_ASSIGN_OR_RETURN(Stack leaves, BindResult(site_, result));
      if (watch_.Stop() || (layout.writes_in_place && !own_results_ &&
                            watch_.SharesMemoryWith(leaves))) {
        return run_.engine_.Refuse(
            site_.module, "changed in this way",
            {"the new code writes to an argument or returns its memory, and a "
             "pass may have relied on the old code not doing so",
             "work on a clone(), or unflatten the program from before the "
             "passes ran",
             site_.node->origin});
      }
      if (!own_results_) {
        WICK_RETURN_IF_ERROR(
            run_.engine_.Refuse(site_.module, "replaced", site_.to_replacing));
        run_.is_altered_ = true;
        return leaves;
      }
      for (size_t i = 0; i < leaves.size(); ++i) {
        if (AreOne(leaves[i], (*own_results_)[i])) continue;
        run_.is_altered_ = true;
        const auto& foreign =
            ir::ListIn(site_.call->metadata, ir::call_note::kForeignLeaves);
        const auto leaf =
            static_cast<int64_t>(site_.arguments.CountLeaves() + i);
        // What else it gives may be a pass's work on the old result.
        const bool may_be_bypassed =
            layout.is_rewritten && own_results_->size() > leaves.size();
        if (may_be_bypassed ||
            std::ranges::count(foreign, ir::Operand(leaf)) > 0)
          return run_.engine_.Refuse(site_.module, "given another result",
                                     site_.to_replacing);
        (*own_results_)[i] = std::move(leaves[i]);
      }
      return *std::move(own_results_);
    }

    const Site& site() const override { return site_; }
    Stack inputs() const override {
      return {operands_.begin(),
              operands_.begin() + site_.arguments.CountLeaves()};
    }

    absl::Status CheckUnchanged(const Arguments& arguments) const override {
      const absl::StatusOr<Stack> now = BindArguments(site_, arguments);
      if (now.ok() && std::ranges::equal(*now, inputs(), AreOne))
        return absl::OkStatus();
      return run_.engine_.Refuse(
          site_.module, "changed in this way",
          {"the new code changes a container that it is given, and its "
           "caller's graph cannot see that",
           "change a copy, and return that", site_.node->origin});
    }

    absl::StatusOr<Stack> Proceed(const Arguments& arguments,
                                  const Interceptors& more) override {
      return WithoutThrowing([&]() -> absl::StatusOr<Stack> {
        WICK_ASSIGN_OR_RETURN(Stack operands, BindArguments(site_, arguments));
        const bool is_changed = !std::ranges::equal(operands, inputs(), AreOne);
        operands.insert(operands.end(),
                        operands_.begin() + std::ssize(operands),
                        operands_.end());
        if (is_changed && run_.shared_.layout.is_rewritten) {
          WICK_RETURN_IF_ERROR(run_.engine_.Refuse(
              site_.module, "given other arguments", site_.to_calling));
        }
        if (is_changed) {
          run_.is_altered_ = true;
          WICK_RETURN_IF_ERROR(run_.ChecksOf(site_).CheckEntry(operands));
        }
        Interceptors all = more;
        if (!more.empty())
          all.insert(run_.interceptors_->begin(), run_.interceptors_->end());
        const absl::Cleanup restore = [this, before = run_.interceptors_] {
          run_.interceptors_ = before;
        };
        if (!more.empty()) run_.interceptors_ = &all;
        const WithoutAutocast plain(site_, run_.shared_.setup.device.type());
        watch_.Stop();
        WICK_ASSIGN_OR_RETURN(own_results_,
                              run_.Enter(site_, std::move(operands)));
        watch_.Resume();
        return Stack(own_results_->begin(),
                     own_results_->begin() + site_.result.CountLeaves());
      });
    }

   private:
    tree::Run& run_;
    const Site& site_;
    const Stack& operands_;
    std::optional<Stack> own_results_;
    WriteWatch watch_;
  };

  BoundaryChecks ChecksOf(const Site& site) const {
    return {site, shared_.setup.devices, &guesses_};
  }

  void Guess(const ir::Type& type, const c10::IValue& input) {
    if (interceptors_->empty() && !is_altered_) return;
    std::vector<SizeEquation> equations;
    FindMismatch(type, input, shared_.setup.devices, &equations);
    for (const auto& [size, value] : equations) {
      if (size.symbol()) guesses_[*size.symbol()] = value;
    }
  }

  absl::StatusOr<Stack> Enter(const Site& site, Stack operands) {
    if (is_altered_ && site.checks_entry)
      WICK_RETURN_IF_ERROR(ChecksOf(site).CheckEntry(operands));
    return Interpret(site.callee, std::move(operands));
  }

  absl::StatusOr<Stack> Interpret(int function, Stack inputs) {
    if (depth_ == kMaxCallDepth) {
      return absl::ResourceExhaustedError(
          absl::StrCat("modules nest more than ", kMaxCallDepth, " deep"));
    }
    ++depth_;
    const absl::Cleanup leave = [this] { --depth_; };
    return runtime::Interpret(shared_.functions, function, std::move(inputs),
                              engine_.states_, this);
  }

  // Later calls will rely on their types.
  absl::Status CheckStates() const {
    if (!is_altered_) return absl::OkStatus();
    auto value = engine_.states_.begin();
    for (const auto& [name, state] : shared_.layout.program->states) {
      const std::string fault =
          FindMisfit(state.type, *value++, shared_.setup.devices);
      if (fault.empty()) continue;
      return absl::FailedPreconditionError(absl::StrCat(
          "after this call, ", ir::SelfPath(name), " ", fault,
          "; make that change in the eager model, and capture it again"));
    }
    return absl::OkStatus();
  }

  Engine& engine_;
  const Engine::Shared& shared_;
  const Interceptors* interceptors_;
  const c10::impl::LocalDispatchKeySet callers_keys_ =
      c10::impl::tls_local_dispatch_key_set();
  // Whether a value may have other sizes than the model would give it.
  bool is_altered_ = false;
  SymbolValues guesses_;
  int depth_ = 0;
};

Engine::Engine(std::shared_ptr<const Shared> shared)
    : shared_(std::move(shared)) {}
Engine::~Engine() = default;

absl::StatusOr<std::unique_ptr<Engine>> Engine::Create(
    std::shared_ptr<const ir::Program> program, const ModuleOptions& options) {
  return WithoutThrowing([&]() -> absl::StatusOr<std::unique_ptr<Engine>> {
    const c10::NoGradGuard no_grad;
    auto shared = std::make_shared<Shared>();
    WICK_ASSIGN_OR_RETURN(shared->setup,
                          runtime::Setup::For(std::move(program), options));
    const runtime::Setup& setup = shared->setup;
    WICK_ASSIGN_OR_RETURN(shared->layout, Layout::Of(*setup.program));
    // The tuned kernels pack their weights, which are then fixed.
    WICK_ASSIGN_OR_RETURN(
        shared->functions,
        runtime::Compile(*setup.program, setup.devices,
                         /*asks_for_weights=*/!setup.program->frozen));
    for (const auto& function : setup.program->functions) {
      shared->modes.emplace_back(*setup.program, *function, setup.device.type(),
                                 options.gradients);
    }
    for (const auto& [name, state] : setup.program->states)
      shared->states.push_back(&state);
    std::unique_ptr<Engine> engine(new Engine(shared));
    WICK_ASSIGN_OR_RETURN(engine->states_, setup.StartingState());
    std::map<std::string, at::Tensor> placed;
    for (const Attribute& attribute : shared->layout.attributes) {
      c10::IValue& value = engine->weights_.emplace_back();
      if (!attribute.weight || setup.program->frozen) continue;
      at::Tensor& tensor = placed[*attribute.weight];
      if (!tensor.defined()) {
        WICK_ASSIGN_OR_RETURN(
            tensor, runtime::PlaceWeight(*setup.program, *attribute.weight,
                                         setup.devices));
      }
      value = tensor;
    }
    return engine;
  });
}

std::unique_ptr<Engine> Engine::Clone(
    absl::FunctionRef<at::Tensor(const at::Tensor&)> copy) const {
  std::unique_ptr<Engine> twin(new Engine(shared_));
  {
    const std::scoped_lock lock(turn_, weights_mutex_);
    twin->weights_ = weights_;
    twin->states_ = states_;
  }
  for (Stack* values : {&twin->weights_, &twin->states_}) {
    for (c10::IValue& value : *values) {
      if (value.isTensor()) value = copy(value.toTensor());
      if (!value.isList()) continue;
      const c10::impl::GenericList list = value.toList().copy();
      for (size_t i = 0; i < list.size(); ++i) {
        if (list.get(i).isTensor()) list.set(i, copy(list.get(i).toTensor()));
      }
      value = list;
    }
  }
  return twin;
}

const Layout& Engine::layout() const { return shared_->layout; }

const runtime::DeviceMap& Engine::devices() const {
  return shared_->setup.devices;
}

c10::IValue Engine::Get(int attribute) const {
  for (const int state : layout().attributes.at(attribute).states) {
    const std::lock_guard turn(turn_);
    if (!states_[state].isNone()) return states_[state];
  }
  const std::lock_guard lock(weights_mutex_);
  return weights_[attribute];
}

absl::Status Engine::Set(int attribute, const c10::IValue& value) {
  const Attribute& place = layout().attributes.at(attribute);
  auto refuse = [&](std::string_view why, std::string_view fix) {
    return absl::InvalidArgumentError(ir::Diagnostic(
        absl::StrCat(ir::SelfPath(layout().PathOf(place)), " cannot be set"),
        {}, why, fix));
  };
  const bool is_state = !place.states.empty();
  if (!is_state && layout().program->frozen) {
    return refuse("the program is optimized, and its weights are folded",
                  "unflatten the program from before `optimize`");
  }
  const ir::Type& type = is_state
                             ? shared_->state(place.states[0]).type
                             : layout().program->weights.at(*place.weight).type;
  if (type.kind() == ir::Type::Kind::kOptional) {
    return refuse(
        "the model gives it values of several kinds, which the program "
        "keeps track of itself",
        "unflatten the program again, for its starting state");
  }
  const std::string fault = FindMisfit(type, value, shared_->setup.devices);
  if (!fault.empty())
    return refuse("the new value " + fault, "replace the whole module instead");
  if (is_state) {
    const std::lock_guard turn(turn_);
    states_[place.states[0]] = value;
  } else {
    const std::lock_guard lock(weights_mutex_);
    weights_[attribute] = value;
  }
  return absl::OkStatus();
}

absl::Status Engine::Refuse(int module, std::string_view what,
                            const Obstacle& obstacle) const {
  if (!obstacle) return absl::OkStatus();
  return absl::FailedPreconditionError(ir::Diagnostic(
      absl::StrCat(ir::SelfPath(layout().PathOf(module)), " cannot be ", what),
      obstacle.origin, obstacle.why, obstacle.fix));
}

absl::Status Engine::CheckHook(int module) const {
  return Refuse(module, "hooked", layout().modules.at(module).to_hooking);
}

absl::Status Engine::CheckReplacement(int module) const {
  return Refuse(module, "replaced", layout().modules.at(module).to_replacing);
}

absl::StatusOr<const ir::Method*> Engine::FindMethod(
    std::string_view name) const {
  return runtime::FindMethod(*layout().program, name);
}

absl::StatusOr<Stack> Engine::CallModel(const ir::Method& method, Stack inputs,
                                        const Interceptors& interceptors,
                                        const CallOptions& options,
                                        bool checks_inputs) {
  return WithoutThrowing([&]() -> absl::StatusOr<Stack> {
    const int function = layout().function_named.at(method.function);
    if (checks_inputs) {
      WICK_RETURN_IF_ERROR(
          runtime::CheckInputs(method, *layout().program->functions[function],
                               shared_->setup.devices, inputs));
    }
    return Run(*this, interceptors)
        .Start(method, function, std::move(inputs), options,
               /*is_alone=*/false);
  });
}

absl::StatusOr<const Site*> Engine::Choose(int module,
                                           const Arguments& arguments) const {
  return WithoutThrowing([&]() -> absl::StatusOr<const Site*> {
    const ModuleLayout& own = layout().modules.at(module);
    absl::Status failure =
        Refuse(module, "called alone",
               own.to_hooking
                   ? own.to_hooking
                   : Obstacle{"the model does not call it, so it has no graph",
                              "capture this module on its own"});
    // The site that comes closest to taking the call explains best.
    int closeness = 0;
    auto fail = [&](int how_close, absl::Status status) {
      if (how_close > closeness) failure = std::move(status);
      closeness = std::max(closeness, how_close);
    };
    const Site* chosen = nullptr;
    for (const int index : own.sites) {
      const Site& site = layout().sites[index];
      const absl::StatusOr<Stack> operands = BindArguments(site, arguments);
      if (site.to_calling) {
        fail(operands.ok() ? 4 : 2,
             Refuse(module, "called alone", site.to_calling));
      } else if (!operands.ok()) {
        fail(1, operands.status());
      } else if (absl::Status fit = BoundaryChecks(site, shared_->setup.devices)
                                        .CheckEntry(*operands);
                 !fit.ok()) {
        fail(3, std::move(fit));
      } else if (c10::GradMode::is_enabled() &&
                 site.call->metadata.contains(ir::call_note::kNoGrad)) {
        fail(4, Refuse(module, "called with gradients",
                       {"the model calls it without them",
                        "call it under no_grad", site.node->origin}));
      } else if (chosen == nullptr) {
        chosen = &site;
      } else if (chosen->computation != site.computation ||
                 chosen->result != site.result) {
        return Refuse(
            module, "called alone",
            {"it does different things in different places, and these "
             "arguments do not tell which is meant",
             "call its caller instead", site.node->origin});
      }
    }
    if (chosen == nullptr) return failure;
    return chosen;
  });
}

absl::StatusOr<Stack> Engine::CallAlone(const Site& site,
                                        const Arguments& arguments,
                                        const Interceptors& interceptors,
                                        const CallOptions& options) {
  return WithoutThrowing([&]() -> absl::StatusOr<Stack> {
    WICK_ASSIGN_OR_RETURN(Stack operands, BindArguments(site, arguments));
    WICK_ASSIGN_OR_RETURN(
        Stack results,
        Run(*this, interceptors)
            .Start(site.method, site.callee, std::move(operands), options,
                   /*is_alone=*/true));
    results.resize(site.result.CountLeaves());
    return results;
  });
}

}  // namespace wick::tree
