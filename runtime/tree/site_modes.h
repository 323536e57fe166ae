#ifndef WICK_RUNTIME_TREE_SITE_MODES_H_
#define WICK_RUNTIME_TREE_SITE_MODES_H_

#include <optional>

#include "ATen/autocast_mode.h"
#include "c10/core/GradMode.h"
#include "c10/core/impl/LocalDispatchKeySet.h"
#include "ir/tensors.h"
#include "runtime/tree/layout.h"

namespace wick::tree {

// Sets, while it lives, the modes in which the model's code made a call. A
// graph has them on its nodes, but a hook or a replacement is plain code.
class SiteModes {
 public:
  // `keys` are those from before the interpreter has left autograd's layers.
  SiteModes(const Site& site, c10::impl::LocalDispatchKeySet keys,
            c10::DeviceType device)
      : keys_(keys), device_(device) {
    const ir::Metadata& notes = site.call->metadata;
    if (notes.contains(ir::call_note::kNoGrad)) no_grad_.emplace();
    const auto autocast = notes.find(ir::call_note::kAutocast);
    if (autocast == notes.end() || !autocast->second.As<ir::DType>()) return;
    dtype_before_ = at::autocast::get_autocast_dtype(device);
    at::autocast::set_autocast_dtype(
        device, ir::ToScalarType(*autocast->second.As<ir::DType>()));
    at::autocast::set_autocast_enabled(device, true);  // It is among the keys.
  }
  SiteModes(const SiteModes&) = delete;
  SiteModes& operator=(const SiteModes&) = delete;
  ~SiteModes() {
    if (!dtype_before_) return;
    at::autocast::set_autocast_dtype(device_, *dtype_before_);
    at::autocast::clear_cache();
  }

 private:
  c10::impl::ForceDispatchKeyGuard keys_;
  c10::DeviceType device_;
  std::optional<c10::NoGradGuard> no_grad_;
  std::optional<c10::ScalarType> dtype_before_;
};

// For going back from such code into a graph.
class WithoutAutocast {
 public:
  WithoutAutocast(const Site& site, c10::DeviceType device) {
    if (!at::autocast::is_autocast_available(device) ||
        !at::autocast::is_autocast_enabled(device)) {
      return;
    }
    TORCH_CHECK(
        site.call->metadata.contains(ir::call_note::kAutocast),
        "a graph's dtypes are fixed, so it cannot be called under autocast; "
        "capture the model under autocast");
    guard_.emplace(
        at::autocast::get_autocast_dispatch_key_from_device_type(device));
  }

 private:
  std::optional<c10::impl::ExcludeDispatchKeyGuard> guard_;
};

}  // namespace wick::tree

#endif  // WICK_RUNTIME_TREE_SITE_MODES_H_
