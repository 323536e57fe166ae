#include "frontend/capture/operator_log.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "frontend/capture/traced_tensor.h"
#include "ir/diagnostic.h"

namespace wick::capture {
namespace {

thread_local OperatorLog* current_log = nullptr;

// Reading a number, assigning to an index and copying are spelt differently for
// a traced tensor.
constexpr std::string_view kSpeltDifferently[] = {"aten._local_scalar_dense",
                                                  "aten.clone",
                                                  "aten.copy_",
                                                  "aten.fill_",
                                                  "aten.is_nonzero",
                                                  "aten.item",
                                                  "aten.lift_fresh_copy",
                                                  "aten.new_empty",
                                                  "aten.set_",
                                                  "aten.empty",
                                                  "aten.scalar_tensor"};

// PyTorch skips views and casts where it can see that they change nothing.
bool Computes(const ir::OperatorSchema& op) {
  auto is_viewed = [](const auto& argument) {
    return argument.is_aliased && !argument.is_written;
  };
  return std::ranges::none_of(op.arguments, is_viewed) &&
         !op.changes_shape_in_place &&
         std::ranges::count(kSpeltDifferently, op.base_name) == 0 &&
         !op.base_name.starts_with("aten._has_") &&
         !op.base_name.starts_with("profiler.") &&
         !op.base_name.starts_with("wick.");  // Eager calls its generator.
}

// For `plain > traced`, Python asks the subclass first, and so runs `traced <
// plain`.
std::string_view Unreflected(const ir::OperatorSchema& op) {
  if (op.base_name == "aten.lt") return "aten.gt";
  if (op.base_name == "aten.le") return "aten.ge";
  return op.base_name;
}

}  // namespace

OperatorLog* OperatorLog::Current() { return current_log; }

void OperatorLog::Start() {
  current_log = this;
  listening_ =
      std::make_unique<c10::impl::IncludeDispatchKeyGuard>(kRecordingKey);
}

void OperatorLog::Stop() {
  listening_.reset();
  current_log = nullptr;
}

void OperatorLog::Add(const ir::OperatorSchema& op, bool may_be_cached,
                      std::shared_ptr<const ir::SourceLocation> location) {
  if (Computes(op)) steps_.push_back({&op, may_be_cached, std::move(location)});
}

std::optional<std::string> OperatorLog::FindDeparture(
    const OperatorLog& eager) const {
  auto departure = [&](const Step* ours, size_t at,
                       std::shared_ptr<const ir::SourceLocation> near) {
    return ir::Diagnostic(
        "the model takes another path under capture than in eager",
        {std::move(near)},
        absl::StrCat("about here it runs ",
                     ours ? ours->op->base_name : "nothing more",
                     ", where eager runs ",
                     at < eager.steps_.size() ? eager.steps_[at].op->base_name
                                              : "nothing more"),
        "look for a test of type(), of identity or of a tensor's own "
        "attributes; "
        "isinstance() works");
  };
  // How many of eager's steps ours can have matched so far.
  std::set<size_t> matched = {0};
  for (const Step& step : steps_) {
    std::set<size_t> next = step.may_be_cached ? matched : std::set<size_t>();
    for (size_t at : matched) {
      if (at < eager.steps_.size() &&
          Unreflected(*eager.steps_[at].op) == Unreflected(*step.op)) {
        next.insert(at + 1);
      }
    }
    if (next.empty()) return departure(&step, *matched.rbegin(), step.location);
    matched = std::move(next);
  }
  if (matched.contains(eager.steps_.size())) return std::nullopt;
  return departure(nullptr, *matched.rbegin(),
                   steps_.empty() ? nullptr : steps_.back().location);
}

}  // namespace wick::capture
