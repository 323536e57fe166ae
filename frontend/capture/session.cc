#include "frontend/capture/session.h"

namespace wick::capture {

std::shared_ptr<Session>& Session::Current() {
  thread_local std::shared_ptr<Session> current;
  return current;
}

Trace* Session::TraceHere() {
  Session* current = Current().get();
  if (current == this) return trace;
  if (trace != nullptr) used_on_another_thread = true;
  if (current != nullptr && current->refuses_leftovers) {
    current->trace.load()->Refuse(
        "the model keeps state from one call to the next",
        "this line uses a value that an earlier call left behind",
        "pass that value in as an argument, and return its new value; if it is "
        "only set up on the first call, call the model once before capture");
  }
  return nullptr;
}

}  // namespace wick::capture
