#include "frontend/capture/session.h"

#include <stdexcept>

namespace wick::capture {

std::shared_ptr<Session>& Session::Current() {
  thread_local std::shared_ptr<Session> current;
  return current;
}

void Session::RefuseItemOfList() {
  constexpr const char* kWhat =
      "a list whose length varies is passed where it must be fixed";
  if (Current() == nullptr) throw std::runtime_error(kWhat);
  Trace& trace = *Current()->trace;
  trace.NoteCountCheck(nullptr, 0);
  trace.Refuse(kWhat, "", "make a tensor of it first");
}

Trace* Session::TraceHere() {
  Session* current = Current().get();
  if (current == this) return is_paused ? nullptr : trace.load();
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
