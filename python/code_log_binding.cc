#include <optional>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "python/matching_bindings.h"

// A frame's code and globals have no public accessors before it starts.
#define Py_BUILD_CORE
#include "internal/pycore_frame.h"
#undef Py_BUILD_CORE

#if PY_VERSION_HEX < 0x030B0000 || PY_VERSION_HEX >= 0x030E0000
#error "wick reads the frames and the bytecode of Python 3.11 to 3.13"
#endif

namespace wick::python {
namespace {

namespace py = pybind11;

PyObject* FunctionOf(const _PyInterpreterFrame& frame) {
#if PY_VERSION_HEX >= 0x030C0000
  return frame.f_funcobj;
#else
  return reinterpret_cast<PyObject*>(frame.f_func);
#endif
}

// Called as any code starts or resumes, on any thread.
void NoteRunning(PyObject* code, PyObject* globals);

#if PY_VERSION_HEX >= 0x030D0000

// A frame evaluator would miss the `__init__` of a call that has been
// specialized.
class Listener {
 public:
  Listener() : monitoring_(py::module_::import("sys").attr("monitoring")) {
    while (tool_ > 0 && !monitoring_.attr("get_tool")(tool_).is_none()) --tool_;
    monitoring_.attr("use_tool_id")(tool_, "wick");
    const py::cpp_function note([](py::handle code, py::handle /*offset*/) {
      NoteRunning(code.ptr(), PyEval_GetGlobals());
    });
    int events = 0;
    for (const char* name : {"PY_START", "PY_RESUME"}) {
      const int event = monitoring_.attr("events").attr(name).cast<int>();
      monitoring_.attr("register_callback")(tool_, event, note);
      events |= event;
    }
    monitoring_.attr("set_events")(tool_, events);
  }

  void Leave() const {
    monitoring_.attr("set_events")(tool_, 0);
    monitoring_.attr("free_tool_id")(tool_);
  }

 private:
  py::object monitoring_;
  int tool_ = 4;  // The highest that is not reserved.
};

#else

// It stands in for the frame evaluator, since a profiling hook slows down every
// instruction, and would displace the user's.
class Listener {
 public:
  Listener() {
    const _PyFrameEvalFunction usual =
        _PyInterpreterState_GetEvalFrameFunc(interpreter_);
    if (usual != Evaluate) next_evaluator = usual;
    _PyInterpreterState_SetEvalFrameFunc(interpreter_, Evaluate);
  }

  void Leave() const {
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter_) == Evaluate) {
      _PyInterpreterState_SetEvalFrameFunc(interpreter_, next_evaluator);
    }
  }

 private:
  static PyObject* Evaluate(PyThreadState* thread, _PyInterpreterFrame* frame,
                            int throws) {
    if (throws == 0)
      NoteRunning(reinterpret_cast<PyObject*>(frame->f_code), frame->f_globals);
    return next_evaluator(thread, frame, throws);
  }

  static inline _PyFrameEvalFunction next_evaluator = nullptr;
  PyInterpreterState* interpreter_ = PyInterpreterState_Get();
};

#endif

// Lists the Python code that runs on this thread.
class CodeLog {
 public:
  CodeLog() = default;
  CodeLog(const CodeLog&) = delete;
  CodeLog& operator=(const CodeLog&) = delete;
  ~CodeLog() {
    if (current == this) current = nullptr;
  }

  void Start() {
    if (current != nullptr) throw py::value_error("code is logged already");
    listener_.emplace();
    thread_ = PyThreadState_Get();
    current = this;
  }

  void Stop() {
    if (!listener_) return;
    current = nullptr;
    listener_->Leave();
    listener_.reset();
  }

  void Note(PyObject* code, PyObject* globals) {
    if (is_paused || thread_ != PyThreadState_Get() ||
        !seen_.emplace(code, globals).second)
      return;
    entries_.append(py::make_tuple(py::handle(code), py::handle(globals)));
  }

  py::list entries() const { return entries_.attr("copy")(); }

  static inline CodeLog* current = nullptr;
  bool is_paused = false;

 private:
  std::optional<Listener> listener_;
  PyThreadState* thread_ = nullptr;
  absl::flat_hash_set<std::pair<PyObject*, PyObject*>> seen_;
  py::list entries_;  // It keeps those alive.
};

void NoteRunning(PyObject* code, PyObject* globals) {
  if (CodeLog::current != nullptr) CodeLog::current->Note(code, globals);
}

}  // namespace

void BindCodeLog(py::module_& module) {
  py::class_<CodeLog>(module, "CodeLog")
      .def(py::init<>())
      .def("__enter__", &CodeLog::Start)
      .def("__exit__", [](CodeLog& self, const py::args&) { self.Stop(); })
      .def("entries", &CodeLog::entries)
      .def_readwrite("is_paused", &CodeLog::is_paused);
  module.def("function_of_frame", [](py::handle frame) {
    if (!PyFrame_Check(frame.ptr())) throw py::type_error("that is no frame");
    return py::reinterpret_borrow<py::object>(
        FunctionOf(*reinterpret_cast<PyFrameObject*>(frame.ptr())->f_frame));
  });
}

}  // namespace wick::python
