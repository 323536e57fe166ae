#include "frontend/pt2/weights.h"

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>
#include <vector>

#include "frontend/pt2/failures.h"
#include "ir/support/status_macros.h"

namespace wick::pt2 {
namespace {

using KeyKind = ir::WeightKey::Kind;

class Importer {
 public:
  Importer(const Archive& archive, const std::string& root, bool check_numbers,
           ir::Program& program)
      : archive_(archive),
        root_(root),
        check_(check_numbers),
        program_(program) {}

  absl::Status Add(const Payload& payload, std::optional<KeyKind> kind) {
    const std::string path = ir::JoinPath(root_, payload.name);
    const View view{payload.member, payload.dtype, payload.sizes,
                    payload.strides, payload.offset};
    // All empty tensors have one member, whether they are tied or not.
    if (!views_.contains(view) || std::ranges::count(payload.sizes, 0) > 0) {
      WICK_ASSIGN_OR_RETURN(ir::Weight weight, Map(payload));
      views_[view] = program_.AddWeight(path, std::move(weight));
    }
    names[payload.name] = views_[view];
    if (kind) program_.keys.push_back({path, *kind, views_[view]});
    return absl::OkStatus();
  }

  WeightNames names;

 private:
  using Numbers = std::vector<int64_t>;
  using View = std::tuple<std::string, ir::DType, Numbers, Numbers, int64_t>;

  absl::StatusOr<ir::Weight> Map(const Payload& payload) {
    const int width = ir::ByteWidthOf(payload.dtype);
    const auto [storage, is_new] =
        storages_.try_emplace({payload.member, width});
    if (is_new) {
      WICK_ASSIGN_OR_RETURN(storage->second,
                            archive_.Read(payload.member, width, check_));
    }
    const Bytes& bytes = storage->second;
    ir::HostTensor tensor{payload.dtype,  payload.sizes, payload.strides,
                          payload.offset, bytes.view,    bytes.owner};
    if (!tensor.Extent().ok()) {
      if (!bytes.view.empty()) {
        return Damaged("'", payload.name, "' reaches outside its data");
      }
      return Refused("it holds no numbers for '", payload.name,
                     "', as happens with a meta or fake tensor; export the "
                     "model with its real weights");
    }
    if (std::ranges::count(payload.sizes, 0) > 0) tensor.offset = 0;
    return ir::Weight{
        ir::Type::Tensor(payload.dtype,
                         {payload.sizes.begin(), payload.sizes.end()},
                         payload.device),
        ir::MakeWeightData(std::move(tensor))};
  }

  const Archive& archive_;
  const std::string& root_;
  bool check_;
  ir::Program& program_;
  std::map<std::pair<std::string, int>, Bytes> storages_;
  std::map<View, std::string> views_;
};

}  // namespace

absl::StatusOr<WeightNames> ImportWeights(const Archive& archive,
                                          const PackagedProgram& packaged,
                                          const std::string& root,
                                          bool check_numbers,
                                          ir::Program& program) {
  std::set<std::string_view> transient;
  for (const Spec& spec : packaged.exported.input_specs) {
    if (spec.kind == Spec::Kind::kTransientBuffer) transient.insert(spec.name);
  }
  Importer importer(archive, root, check_numbers, program);
  for (const Payload& payload : packaged.weights) {
    WICK_RETURN_IF_ERROR(importer.Add(
        payload, transient.contains(payload.name) ? KeyKind::kTransientBuffer
                 : !payload.is_parameter          ? KeyKind::kBuffer
                 : payload.requires_grad          ? KeyKind::kParameter
                                                  : KeyKind::kFixedParameter));
  }
  for (const Payload& payload : packaged.constants) {
    if (importer.names.contains(payload.name)) continue;
    WICK_RETURN_IF_ERROR(
        importer.Add(payload, transient.contains(payload.name)
                                  ? std::optional(KeyKind::kTransientBuffer)
                                  : std::nullopt));
  }
  return std::move(importer.names);
}

}  // namespace wick::pt2
