#include "passes/analysis/recording.h"

#include <algorithm>
#include <string>
#include <utility>

#include "ATen/ops/empty.h"
#include "absl/container/flat_hash_set.h"
#include "c10/core/GradMode.h"
#include "ir/checkpoint/binding.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "passes/analysis/runner.h"
#include "runtime/arguments.h"

namespace wick::analysis {
namespace {

using Kind = ir::Type::Kind;

Known Describe(const c10::IValue& value, const ir::Type& declared) {
  Known known = {declared};
  if (declared.kind() == Kind::kOptional) {
    known.length = value.isNone() ? 0 : 1;
    if (value.isNone()) return known;
    known.type =
        ir::Type::Optional(Describe(value, declared.elements()[0]).type);
  } else if (value.isTensor()) {
    const absl::StatusOr<ir::Type> own = ir::StaticTypeOf(value.toTensor());
    if (own.ok()) {
      known.type =
          declared.is_tensor() ? declared.WithSizes(own->sizes()) : *own;
    }
  } else if (value.isInt()) {
    known.type = ir::Type::Int(value.toInt());
  } else if (value.isBool() || value.isDouble()) {
    known.number = value.isBool() ? Cell(value.toBool()) : value.toDouble();
  } else if (value.isList() && declared.kind() == Kind::kList) {
    const c10::ArrayRef<c10::IValue> items = value.toListRef();
    known.length = static_cast<int64_t>(items.size());
    if (items.empty() || !declared.elements()[0].is_tensor()) return known;
    const ir::Type first = Describe(items[0], declared.elements()[0]).type;
    std::vector<ir::SizeExpr> sizes = first.sizes();
    for (const at::Tensor& item : TensorsIn(value)) {
      for (int d = 0; d < std::min<int>(first.rank(), item.dim()); ++d) {
        if (!sizes[d].SameAs(item.size(d))) sizes[d] = ir::SizeExpr::Unknown();
      }
    }
    known.type = ir::Type::List(first.WithSizes(std::move(sizes)));
  }
  return known;
}

std::vector<Known> Describe(runtime::Observer::Values contents,
                            const std::vector<ir::Value*>& values) {
  std::vector<Known> known;
  known.reserve(values.size());
  for (size_t i = 0; i < values.size(); ++i) {
    known.push_back(Describe(contents[i], values[i]->type()));
  }
  return known;
}

Cell NumbersOf(const c10::IValue& value, int64_t count) {
  if (!value.isTensor()) return ir::ToConstant(value).value_or(Cell());
  const at::Tensor& tensor = value.toTensor();
  if (!tensor.defined() || tensor.is_meta()) return {};
  at::Tensor first = tensor.flatten().slice(0, 0, count).cpu();
  if (first.is_floating_point()) first = first.to(c10::kDouble);
  Cell::List numbers;
  numbers.reserve(first.numel());
  for (int64_t i = 0; i < first.numel(); ++i) {
    numbers.push_back(ir::ToConstant(first[i].item()).value_or(Cell()));
  }
  return numbers;
}

class Recorder final : public runtime::Observer {
 public:
  explicit Recorder(int64_t number_count) : number_count_(number_count) {}

  void Enter(const ir::Region& region, Values arguments) override {
    Passage& passage =
        open_.empty() ? execution.body : open_.back()->passages.emplace_back();
    passage.region = &region;
    passage.arguments = Describe(arguments, region.arguments());
    KeepNumbers(region.arguments(), arguments);
  }

  void Begin(const ir::Node& node, Values operands) override {
    Passage& passage =
        open_.empty() ? execution.body : open_.back()->passages.back();
    open_.push_back(&passage.steps.emplace_back(Step{&node}));
    storages_.clear();
    for (size_t i = 0; i < operands.size(); ++i) {
      NewBytesIn(operands[i]);
      if (i < node.operands().size() && node.operand(i).value() != nullptr) {
        KeepNumbers({node.operand(i).value()}, operands.subspan(i, 1));
      }
    }
  }

  void End(const ir::Node& node, Values results) override {
    Step& step = *open_.back();
    open_.pop_back();
    step.results = Describe(results, node.results());
    for (size_t i = 0; i < step.results.size(); ++i) {
      step.results[i].new_bytes = NewBytesIn(results[i]);
    }
    KeepNumbers(node.results(), results);
  }

  Execution execution;

 private:
  // Of the storages that have not been seen since the node began.
  int64_t NewBytesIn(const c10::IValue& value) {
    int64_t bytes = 0;
    for (const at::Tensor& tensor : TensorsIn(value)) {
      if (tensor.has_storage() &&
          storages_.insert(tensor.storage().unsafeGetStorageImpl()).second) {
        bytes += static_cast<int64_t>(tensor.storage().nbytes());
      }
    }
    return bytes;
  }

  void KeepNumbers(const std::vector<ir::Value*>& values, Values contents) {
    for (size_t i = 0; number_count_ > 0 && i < values.size(); ++i) {
      if (!execution.numbers.contains(values[i])) {
        execution.numbers[values[i]] = NumbersOf(contents[i], number_count_);
      }
    }
  }

  int64_t number_count_;
  // Each is the last step of its passage, which so does not grow meanwhile.
  std::vector<Step*> open_;
  absl::flat_hash_set<const c10::StorageImpl*> storages_;
};

// CheckInputs also compares devices, which do not matter to sizes.
absl::Status CheckKinds(const ir::Method& method, const ir::Function& function,
                        const Values& inputs) {
  runtime::DeviceMap devices;
  const auto& arguments = function.body().arguments();
  for (size_t i = 0; i < std::min(inputs.size(), arguments.size()); ++i) {
    const ir::Type& type = arguments[i]->type();
    const ir::Type& own =
        type.kind() == Kind::kList ? type.elements()[0] : type;
    for (const at::Tensor& tensor : TensorsIn(inputs[i])) {
      if (tensor.device().str() != own.device()) {
        devices = {own.device(), tensor.device()};
      }
    }
  }
  return runtime::CheckInputs(method, function, devices, inputs);
}

ir::Type OnMeta(const ir::Type& type) {
  if (type.kind() == Kind::kList)
    return ir::Type::List(OnMeta(type.elements()[0]));
  if (!type.is_tensor()) {
    return type.kind() == Kind::kInt ? ir::Type::Int() : type;
  }
  return ir::Type::Tensor(
      type.dtype(),
      std::vector<ir::SizeExpr>(type.rank(), ir::SizeExpr::Unknown()), "meta");
}

}  // namespace

struct Example::Call {
  const ir::Program& program;
  const ir::Method& method;
  const Examples& examples;
  Examples::Batch batch;
};

absl::StatusOr<Example> Example::For(const ir::Program& program,
                                     const ir::Method& method,
                                     const Examples& examples) {
  WICK_ASSIGN_OR_RETURN(Examples::Batch batch, FirstBatch(examples));
  if (examples.next()) {
    return absl::InvalidArgumentError(
        "this analysis describes one call, so it takes one batch");
  }
  WICK_ASSIGN_OR_RETURN(const Values inputs, batch(program, method));
  const ir::Function& function = *program.FindFunction(method.function);
  WICK_RETURN_IF_ERROR(CheckKinds(method, function, inputs));
  Example example;
  example.call_ =
      std::make_shared<Call>(Call{program, method, examples, std::move(batch)});
  example.inputs_ = Describe(inputs, function.body().arguments());
  for (const c10::IValue& input : inputs) {
    example.can_run_ &=
        std::ranges::none_of(TensorsIn(input), &at::Tensor::is_meta);
  }
  example.can_run_ &= ir::RequireBound(program).ok();
  return example;
}

absl::StatusOr<Execution> Example::Record(int64_t number_count) const {
  WICK_ASSIGN_OR_RETURN(
      Runner runner,
      Runner::For(call_->program, call_->method, call_->examples));
  WICK_ASSIGN_OR_RETURN(const Values inputs, runner.InputsOf(call_->batch));
  Recorder recorder(number_count);
  WICK_RETURN_IF_ERROR(runner.Run(inputs, &recorder).status());
  recorder.execution.is_recorded = true;
  return std::move(recorder.execution);
}

std::optional<std::vector<Known>> RunOnSizes(const ir::Node& node,
                                             const std::vector<Known>& inputs) {
  // Another's operator might do anything, and one without tensors would run.
  if (!node.name().starts_with("aten.")) return std::nullopt;
  const auto program = std::make_shared<ir::Program>();
  ir::Function& function =
      *program->functions.emplace_back(std::make_unique<ir::Function>("f"));
  Values tensors;
  bool are_numbers = true;
  auto next = inputs.begin();
  const auto stand_in = [&](ir::Value*) -> ir::Operand {
    const Known& input = *next++;
    if (input.number) return *input.number;
    if (const auto number = input.type.int_value().constant()) return *number;
    const auto sizes = input.type.StaticSizes();
    if (!input.type.is_tensor() || !sizes) {
      are_numbers = false;
      return {};
    }
    tensors.emplace_back(at::empty(
        *sizes,
        at::device(c10::kMeta).dtype(ir::ToScalarType(input.type.dtype()))));
    return function.body().AddArgument(OnMeta(input.type));
  };
  std::vector<ir::Operand> operands;
  operands.reserve(node.operands().size());
  try {
    for (const ir::Operand& operand : node.operands()) {
      operands.push_back(operand.As<ir::Device>()
                             ? ir::Device{"meta"}
                             : operand.MapValues(stand_in));
    }
  } catch (const c10::Error&) {
    return std::nullopt;
  }
  if (!are_numbers) return std::nullopt;
  ir::Node& copy = *function.body().Append(ir::NodeKind::kOperator, node.name(),
                                           std::move(operands));
  copy.mode = node.mode;
  std::vector<ir::Operand> results;
  for (const ir::Value* result : node.results()) {
    function.result_types.push_back(OnMeta(result->type()));
    results.emplace_back(copy.AddResult(function.result_types.back()));
  }
  function.body().yield().set_operands(std::move(results));
  program->methods.push_back(ir::PlainMethodFor(function));
  const c10::NoGradGuard no_grad;
  const absl::StatusOr<Module> module =
      Module::Create(program, {.device = c10::kMeta});
  if (!module.ok()) return std::nullopt;
  const absl::StatusOr<Values> outputs = module->CallFlat(std::move(tensors));
  if (!outputs.ok()) return std::nullopt;
  return Describe(*outputs, node.results());
}

}  // namespace wick::analysis
