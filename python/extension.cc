#include "python/analysis_binding.h"
#include "python/bindings.h"
#include "python/deadlines.h"
#include "python/diversion_binding.h"
#include "python/editor_binding.h"
#include "python/gradient_binding.h"
#include "python/graph_bindings.h"
#include "python/own_generators.h"
#include "python/partition_binding.h"
#include "python/picture_binding.h"
#include "python/snapshot_binding.h"
#include "python/weights_binding.h"

PYBIND11_MODULE(_C, module) {
  // Tensors cannot be handed to Python until torch has set itself up.
  pybind11::module_::import("torch");
  wick::python::BindProgram(module);
  wick::python::BindDeadlines(module);
  wick::python::BindAnalysis(module);
  wick::python::BindGraph(module);
  wick::python::BindEditor(module);
  wick::python::BindLowering(module);
  wick::python::BindPartition(module);
  wick::python::BindPictures(module);
  wick::python::BindSnapshot(module);
  wick::python::BindDiversion(module);
  wick::python::BindOwnGenerators(module);
  wick::python::BindGradients(module);
  wick::python::BindWeights(module);
  wick::python::BindSource(module);
  wick::python::BindTree(module);
  wick::python::BindRecorder(module);
  wick::python::BindModuleTree(module);
}
