#include "runtime/operators.h"

#include <utility>

#include "ATen/autocast_mode.h"
#include "ATen/core/dispatch/Dispatcher.h"
#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_cat.h"
#include "ir/diagnostic.h"
#include "ir/operators.h"
#include "ir/python_calls.h"
#include "ir/support/status_macros.h"
#include "ir/tensors.h"
#include "runtime/kernels/kernels.h"
#include "runtime/node_gradients.h"

namespace wick::runtime {
namespace {

absl::Status Unfit(const ir::Node& node, std::string_view why) {
  return absl::InvalidArgumentError(ir::Diagnostic(
      absl::StrCat("a node does not suit the operator ", node.name()),
      node.origin, why, ""));
}

// Python saw each result's dtype and rank, and may have acted on them.
class ResultCheck {
 public:
  explicit ResultCheck(const ir::Node& node) : node_(&node) {
    for (const ir::Value* result : node.results()) {
      dtypes_.push_back(ir::ToScalarType(result->type().dtype()));
    }
  }

  absl::Status operator()(Stack& results) const {
    for (size_t i = 0; i < dtypes_.size(); ++i) {
      c10::IValue& result = results[i];
      if (result.isTensor() && !result.toTensor().defined()) result = {};
      if (!Matches(result, node_->result(i)->type(), dtypes_[i])) {
        return Mismatch(result, node_->result(i)->type());
      }
    }
    return absl::OkStatus();
  }

 private:
  static bool Matches(const c10::IValue& value, const ir::Type& type,
                      c10::ScalarType dtype) {
    using enum ir::Type::Kind;
    switch (type.kind()) {
      case kTensor:
        return value.isTensor() && value.toTensor().dim() == type.rank() &&
               value.toTensor().scalar_type() == dtype;
      case kAnyTensor:
        return value.isTensor();
      case kNone:
        return value.isNone();
      case kBool:
        return value.isBool();
      case kInt:
        return value.isInt();
      case kFloat:
        return value.isDouble();
      case kOptional:
        return value.isNone() || Matches(value, type.elements()[0]);
      case kList:
        return value.isList() &&
               std::ranges::all_of(value.toListRef(), [&](const auto& item) {
                 return Matches(item, type.elements()[0]);
               });
      case kTuple:
        break;
    }
    return false;
  }

  static bool Matches(const c10::IValue& value, const ir::Type& type) {
    return Matches(value, type, ir::ToScalarType(type.dtype()));
  }

  absl::Status Mismatch(const c10::IValue& value, const ir::Type& type) const {
    std::string found = value.tagKind();
    if (value.isTensor()) {
      auto actual = ir::StaticTypeOf(value.toTensor());
      if (actual.ok()) found = actual->ToString();
    }
    return absl::AbortedError(ir::Diagnostic(
        "this call gives a result of another rank or dtype than the example "
        "did",
        node_->origin,
        absl::StrCat(node_->name(), " gave ", found, " where the program has ",
                     type.ToString()),
        "capture the model again with an example like this call"));
  }

  const ir::Node* node_;
  std::vector<c10::ScalarType> dtypes_;
};

Operation UnderAutocast(Operation operation, c10::DeviceType device,
                        c10::ScalarType dtype) {
  return [=, operation = std::move(operation)](Stack& stack) {
    const c10::ScalarType old_dtype = at::autocast::get_autocast_dtype(device);
    const bool was_enabled = at::autocast::is_autocast_enabled(device);
    const bool was_caching = at::autocast::is_autocast_cache_enabled();
    absl::Cleanup restore = [&] {
      at::autocast::set_autocast_dtype(device, old_dtype);
      at::autocast::set_autocast_enabled(device, was_enabled);
      at::autocast::set_autocast_cache_enabled(was_caching);
    };
    at::autocast::set_autocast_dtype(device, dtype);
    at::autocast::set_autocast_enabled(device, true);
    at::autocast::set_autocast_cache_enabled(false);
    return operation(stack);
  };
}

// The device of the first tensor that the node gives or takes.
std::string DeviceOf(const ir::Node& node) {
  std::string device;
  auto look = [&](const ir::Value* value) {
    if (device.empty()) device = value->type().device();
  };
  std::ranges::for_each(node.results(), look);
  node.ForEachInput(look);
  return device.empty() ? "cpu" : device;
}

absl::StatusOr<std::vector<Source>> PrepareOperands(
    const ir::Node& node, const ir::OperatorSchema& schema,
    const DeviceMap& devices, Source::Resolve resolve) {
  std::vector<Source> sources;
  for (const c10::Argument& argument : schema.handle->schema().arguments()) {
    const size_t index = sources.size();
    if (index >= node.operands().size() &&
        !schema.arguments[index].default_value) {
      return Unfit(node, absl::StrCat("'", argument.name(), "' is missing"));
    }
    ir::Operand operand = ir::ArgumentOf(node, argument.name());
    if (devices.to && argument.name() == "device" && operand.is_none()) {
      operand = ir::Device{DeviceOf(node)};
    }
    auto source = Source::For(operand, argument.type(), devices, resolve);
    if (!source.ok()) {
      return Unfit(node, absl::StrCat("as '", argument.name(), "' ",
                                      source.status().message()));
    }
    sources.push_back(*std::move(source));
  }
  return sources;
}

}  // namespace

absl::StatusOr<PreparedOperator> PrepareOperator(const ir::Node& node,
                                                 const DeviceMap& devices,
                                                 Source::Resolve resolve) {
  const ir::OperatorSchema* schema = ir::FindOperator(node.name());
  if (schema == nullptr && node.IsOperator(ir::kPythonCall)) {
    return absl::UnimplementedError(ir::Diagnostic(
        absl::StrCat("this program calls ", ir::CalleeOf(node),
                     " in Python, and there is no Python here"),
        node.origin, ir::ReasonForPython(node),
        "write this step with torch operators, or run the program from Python, "
        "with wick.load(path, allow_python=True)"));
  }
  if (schema == nullptr) {
    return absl::UnimplementedError(ir::Diagnostic(
        absl::StrCat("the operator ", node.name(), " is not registered"),
        node.origin, "",
        "load its library before the program: import it in Python, link it in "
        "C++, or give it to the command with --library"));
  }
  if (node.operands().size() > schema->arguments.size() ||
      node.results().size() != schema->result_count) {
    return Unfit(node, absl::StrCat("its schema is ",
                                    c10::toString(schema->handle->schema())));
  }
  PreparedOperator prepared;
  WICK_ASSIGN_OR_RETURN(prepared.operands,
                        PrepareOperands(node, *schema, devices, resolve));
  if (node.IsOperator(ir::kTunedLinear) ||
      node.IsOperator(ir::kTunedConvolution)) {
    auto kernel = node.IsOperator(ir::kTunedLinear)
                      ? MakeLinearKernel(prepared.operands)
                      : MakeConvolutionKernel(prepared.operands);
    if (!kernel.ok()) return Unfit(node, kernel.status().message());
    prepared.operation = *std::move(kernel);
    return prepared;
  }
  prepared.operation = WithGradientsOf(
      node,
      [handle = *schema->handle, check = ResultCheck(node)](Stack& stack) {
        handle.callBoxed(stack);
        return check(stack);
      });
  if (node.mode.autocast) {
    prepared.operation = UnderAutocast(std::move(prepared.operation),
                                       devices.Map(DeviceOf(node)).type(),
                                       ir::ToScalarType(*node.mode.autocast));
  }
  return prepared;
}

}  // namespace wick::runtime
