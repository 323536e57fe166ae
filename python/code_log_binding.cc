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

PyObject* CodeOf(const _PyInterpreterFrame& frame) {
#if PY_VERSION_HEX >= 0x030D0000
  return frame.f_executable;
#else
  return reinterpret_cast<PyObject*>(frame.f_code);
#endif
}

PyObject* FunctionOf(const _PyInterpreterFrame& frame) {
#if PY_VERSION_HEX >= 0x030C0000
  return frame.f_funcobj;
#else
  return reinterpret_cast<PyObject*>(frame.f_func);
#endif
}

// Lists the Python code that runs on this thread. It stands in for the frame
// evaluator, since a profiling hook slows down every instruction, and would
// displace the user's.
class CodeLog {
 public:
  CodeLog() = default;
  CodeLog(const CodeLog&) = delete;
  CodeLog& operator=(const CodeLog&) = delete;
  ~CodeLog() { Stop(); }

  void Start() {
    if (current != nullptr) throw py::value_error("code is logged already");
    PyInterpreterState* interpreter = PyInterpreterState_Get();
    const _PyFrameEvalFunction usual =
        _PyInterpreterState_GetEvalFrameFunc(interpreter);
    if (usual != Evaluate) next_evaluator = usual;
    _PyInterpreterState_SetEvalFrameFunc(interpreter, Evaluate);
    thread_ = PyThreadState_Get();
    current = this;
  }

  void Stop() {
    if (current != this) return;
    current = nullptr;
    PyInterpreterState* interpreter = PyInterpreterState_Get();
    if (_PyInterpreterState_GetEvalFrameFunc(interpreter) == Evaluate) {
      _PyInterpreterState_SetEvalFrameFunc(interpreter, next_evaluator);
    }
  }

  py::list entries() const { return entries_.attr("copy")(); }

  bool is_paused = false;

 private:
  static PyObject* Evaluate(PyThreadState* thread, _PyInterpreterFrame* frame,
                            int throws) {
    if (current != nullptr && current->thread_ == thread &&
        !current->is_paused && throws == 0) {
      current->Note(CodeOf(*frame), frame->f_globals);
    }
    return next_evaluator(thread, frame, throws);
  }

  void Note(PyObject* code, PyObject* globals) {
    if (!seen_.emplace(code, globals).second) return;
    entries_.append(py::make_tuple(py::handle(code), py::handle(globals)));
  }

  static inline CodeLog* current = nullptr;
  static inline _PyFrameEvalFunction next_evaluator = nullptr;

  PyThreadState* thread_ = nullptr;
  absl::flat_hash_set<std::pair<PyObject*, PyObject*>> seen_;
  py::list entries_;  // It keeps those alive.
};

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
