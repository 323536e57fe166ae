#include "runtime/stopping.h"

namespace wick::runtime {
namespace {

thread_local const StopScope* innermost = nullptr;

}  // namespace

StopScope::StopScope(std::function<absl::Status()> check)
    : check_(std::move(check)), outer_(innermost) {
  if (check_) innermost = this;
}

StopScope::~StopScope() { innermost = outer_; }

const StopScope* StopScope::Innermost() { return innermost; }

absl::Status StopScope::Check() const {
  for (const StopScope* scope = this; scope != nullptr; scope = scope->outer_) {
    if (absl::Status why = scope->check_(); !why.ok()) return why;
  }
  return absl::OkStatus();
}

void StopScope::ThrowToStop() const {
  if (absl::Status why = Check(); !why.ok()) throw Stop(std::move(why));
}

absl::Status Cancelled() {
  return absl::CancelledError("the call was cancelled");
}

absl::Status PastDeadline() {
  return absl::DeadlineExceededError("the call has passed its deadline");
}

}  // namespace wick::runtime
