#include "frontend/capture/list_recording.h"

#include <stdexcept>
#include <utility>

#include "frontend/capture/skipped_products.h"
#include "frontend/capture/stand_ins.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/lists.h"
#include "ir/tensors.h"

namespace wick::capture {
namespace {

using c10::IValue;
using ir::Type;

bool IsOptional(const Type& type) {
  return type.kind() == Type::Kind::kOptional;
}

// For a list that may hold None: of the items that are not.
const Type& ItemTypeOf(const Leaf& list) {
  const Type& type = list.type.elements()[0];
  return IsOptional(type) ? type.elements()[0] : type;
}

// None also where a supposed path finds no item.
IValue ExampleAt(Trace& trace, const Leaf& list, int64_t index) {
  const c10::ArrayRef<IValue> items = list.example.toListRef();
  const auto size = static_cast<int64_t>(items.size());
  if (index >= -size && index < size)
    return items[index < 0 ? index + size : index];
  if (!trace.path()->is_supposed) {
    trace.NoteError("list index out of range");
    throw std::out_of_range("list index out of range");
  }
  return items.empty() ? IValue() : items[0];
}

IValue ItemAt(Trace& trace, const Leaf& list, int64_t index) {
  IValue item = ExampleAt(trace, list, index);
  return item.isNone() ? StandInFor(ItemTypeOf(list), trace.symbols()) : item;
}

Type NumberTypeOf(const at::Tensor& tensor) {
  TORCH_CHECK(!tensor.is_complex(),
              "a program cannot hold complex numbers outside tensors");
  return tensor.is_floating_point()          ? Type::Float()
         : tensor.scalar_type() == at::kBool ? Type::Bool()
                                             : Type::Int();
}

// The result, without its operand.
Leaf Compute(Trace& trace, ir::Primitive primitive,
             const std::vector<Leaf>& in) {
  using enum ir::Primitive;
  const Leaf& first = in[0];
  if (primitive == kToList) {
    RequireTrueNumbers();
    return {{},
            Type::List(NumberTypeOf(first.example.toTensor())),
            ir::TensorToList(first.example.toTensor())};
  }
  const c10::ArrayRef<IValue> items = first.example.toListRef();
  switch (primitive) {
    case kLen:
      return {{}, Type::Int(), static_cast<int64_t>(items.size())};
    case kIsNone:
      return {{},
              Type::Bool(),
              ExampleAt(trace, first, in[1].example.toInt()).isNone()};
    case kGet:
      return {{},
              ItemTypeOf(first),
              ItemAt(trace, first, in[1].example.toInt()),
              first.is_protected};
    case kSlice:
      return {{},
              first.type,
              ir::SliceList(items, in[1].example, in[2].example, in[3].example),
              first.is_protected};
    case kConcat: {
      c10::impl::GenericList list = ir::ListOf(items);
      for (const IValue& item : in[1].example.toListRef()) list.push_back(item);
      return {{},
              CommonType(first.type, in[1].type),
              list,
              first.is_protected || in[1].is_protected};
    }
    default: {
      const at::Tensor tensor =
          ir::ListToTensor(items, in[1].example.toScalarType());
      const Type type = ir::StaticTypeOf(tensor).value();
      return {{},
              first.operand.value() ? type.WithSizes({ir::SizeExpr::Unknown()})
                                    : type,
              tensor};
    }
  }
}

}  // namespace

IValue RecordListPrimitive(Recorder& recorder, ir::Primitive primitive,
                           const std::vector<IValue>& arguments) {
  const c10::impl::ExcludeDispatchKeyGuard beneath(kRecordingKey);
  Trace& trace = recorder.trace();
  std::vector<Leaf> leaves;
  std::vector<ir::Operand> operands;
  leaves.reserve(arguments.size());
  operands.reserve(arguments.size());
  for (const IValue& argument : arguments) {
    operands.push_back(
        leaves.emplace_back(recorder.TakeLeaf(argument, *trace.path()))
            .operand);
  }
  Leaf result = Compute(trace, primitive, leaves);
  if (primitive == ir::Primitive::kFromList) operands[1] = result.type.dtype();
  result.type = recorder.Complete(result);
  if (primitive == ir::Primitive::kIsNone ||
      (primitive == ir::Primitive::kGet &&
       IsOptional(leaves[0].type.elements()[0]))) {
    operands = {trace.Append(ir::NodeKind::kPrimitive, "get", operands)
                    ->AddResult(leaves[0].type.elements()[0])};
    if (primitive == ir::Primitive::kGet) primitive = ir::Primitive::kUnwrap;
  }
  result.operand =
      trace
          .Append(ir::NodeKind::kPrimitive, std::string(NameOf(primitive)),
                  std::move(operands))
          ->AddResult(result.type);
  if (primitive == ir::Primitive::kLen)
    trace.LearnAtLeast(result.type.int_value(), 0);
  return recorder.Give(std::move(result));
}

void AddListInput(Recorder& recorder, const std::string& path,
                  const at::Tensor& item) {
  const Type type = ir::StaticTypeOf(item).value().WithSizes(
      std::vector(item.dim(), ir::SizeExpr::Unknown()));
  recorder.trace()
      .function()
      .body()
      .AddArgument(Type::List(type))
      ->set_name(path);
}

IValue SupplyListInput(Recorder& recorder, size_t index,
                       const IValue& example) {
  ir::Value* list = recorder.trace().function().body().arguments().at(index);
  return recorder.Give({list, list->type(), example});
}

}  // namespace wick::capture
