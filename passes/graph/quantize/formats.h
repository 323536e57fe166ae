#ifndef WICK_PASSES_GRAPH_QUANTIZE_FORMATS_H_
#define WICK_PASSES_GRAPH_QUANTIZE_FORMATS_H_

#include <optional>
#include <string>

#include "absl/status/statusor.h"
#include "ir/quantizer.h"
#include "passes/graph/quantize/quantize.pb.h"
#include "passes/transform/sites.h"

namespace wick::quantizing {

// A number format whose options have been checked.
class Format {
 public:
  static absl::StatusOr<Format> Of(const QuantizeOptions::Format& options);

  absl::StatusOr<ir::Quantizer> QuantizerFor(const transform::Slot& slot) const;
  // Notes the format in the metadata of the slot's node.
  void Describe(const transform::Slot& slot, const ir::Quantizer& quantizer,
                ir::Metadata& metadata) const;

 private:
  absl::Status ReadInteger(const QuantizeOptions::Integer& options);
  absl::Status ReadFixedPoint(const QuantizeOptions::FixedPoint& options);
  absl::Status ReadMinifloat(const QuantizeOptions::Minifloat& options);
  absl::Status ReadMx(QuantizeOptions::Mx element);
  absl::Status ReadBlocks(const QuantizeOptions::Format& options);

  ir::Quantizer quantizer_;  // But for its `dims`.
  QuantizeOptions::Granularity per_ = QuantizeOptions::TENSOR;
  std::optional<int> axis_;
  std::string name_;
  int bits_ = 0;
};

}  // namespace wick::quantizing

#endif  // WICK_PASSES_GRAPH_QUANTIZE_FORMATS_H_
