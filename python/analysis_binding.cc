#include "python/analysis_binding.h"

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "passes/analysis/diff/diff.h"
#include "passes/analysis/examples.h"
#include "passes/analysis/registry.h"
#include "pybind11/stl.h"
#include "python/bindings.h"
#include "python/deadlines.h"
#include "python/errors.h"
#include "python/trees.h"
#include "runtime/arguments.h"

namespace wick::python {
namespace {

using analysis::Cell;
using analysis::Examples;
using analysis::Report;

// Names and paths from a file need not be UTF-8.
py::object Text(const std::string& bytes) {
  return py::bytes(bytes).attr("decode")("utf-8", "replace");
}

py::object CellToPython(const Cell& cell) {
  if (const auto* text = cell.As<std::string>()) return Text(*text);
  const auto* items = cell.As<Cell::List>();
  if (items == nullptr) return ToPython(cell);
  py::list list;
  for (const Cell& item : *items) list.append(CellToPython(item));
  return std::move(list);
}

Cell SettingOf(const std::string& name, py::handle value,
               bool is_item = false) {
  if (!is_item && PyList_Check(value.ptr())) {
    Cell::List items;
    items.reserve(py::len(value));
    for (const py::handle item : value)
      items.push_back(SettingOf(name, item, true));
    return items;
  }
  if (std::optional<Cell> constant = ToConstant(value))
    return *std::move(constant);
  throw py::type_error("the option '" + name + "' cannot take " +
                       py::repr(value).cast<std::string>());
}

// `next_batch` gives positional and keyword arguments, or None at the end. What
// it raises passes through the analysis.
Examples ExamplesOf(py::handle next_batch, std::optional<uint64_t> seed) {
  const auto next = [next_batch]() -> Examples::Batch {
    const py::gil_scoped_acquire gil;
    const py::object batch = next_batch();
    if (batch.is_none()) return {};
    runtime::Arguments arguments;
    const FlattenOptions options{.opens_objects = true};
    arguments.positional =
        Flatten(batch[py::int_(0)], arguments.leaves, options);
    arguments.keywords = Flatten(batch[py::int_(1)], arguments.leaves, options);
    return [arguments = std::move(arguments)](const ir::Program&,
                                              const ir::Method& method) {
      return runtime::BindArguments(method, arguments);
    };
  };
  return {next, {}, seed};
}

template <typename Work>
Report WithoutGil(Work work) {
  absl::StatusOr<Report> report = [&] {
    const py::gil_scoped_release release;
    return work();
  }();
  return Unwrap(std::move(report), "InputError");
}

Report Analyze(py::handle native, const std::string& name,
               const std::vector<std::pair<std::string, py::object>>& options,
               py::handle next_batch, std::optional<uint64_t> seed) {
  analysis::Settings settings;
  settings.reserve(options.size());
  for (const auto& [key, value] : options)
    settings.emplace_back(key, SettingOf(key, value));
  const auto program = ProgramOf(native);
  const Examples examples = ExamplesOf(next_batch, seed);
  const Examples* given = next_batch.is_none() ? nullptr : &examples;
  return Interruptibly([&] {
    return WithoutGil(
        [&] { return analysis::RunAnalysis(*program, name, settings, given); });
  });
}

Report Compare(py::handle first, py::handle second, const std::string& method,
               const std::vector<std::string>& modules,
               std::optional<double> rtol, std::optional<double> atol,
               py::handle next_batch, std::optional<uint64_t> seed) {
  DiffOptions options;
  options.set_method(method);
  options.mutable_modules()->Assign(modules.begin(), modules.end());
  if (rtol) options.set_rtol(*rtol);
  if (atol) options.set_atol(*atol);
  const auto a = ProgramOf(first), b = ProgramOf(second);
  const Examples examples = ExamplesOf(next_batch, seed);
  return Interruptibly([&] {
    return WithoutGil([&] { return Diff(*a, *b, options, examples); });
  });
}

py::dict TablesOf(const Report& report) {
  py::dict tables;
  for (const analysis::Table& table : report.tables) {
    py::list rows;
    for (const std::vector<Cell>& row : table.rows) {
      const py::dict cells;
      for (size_t i = 0; i < row.size(); ++i)
        cells[Text(table.columns[i])] = CellToPython(row[i]);
      rows.append(cells);
    }
    tables[Text(table.name)] = rows;
  }
  return tables;
}

}  // namespace

void BindAnalysis(py::module_& module) {
  py::class_<Report>(module, "Report")
      .def_readonly("analysis", &Report::analysis)
      .def("summary",
           [](const Report& self) {
             py::dict figures;
             for (const auto& [name, cell] : self.summary)
               figures[Text(name)] = CellToPython(cell);
             return figures;
           })
      .def("tables", TablesOf)
      .def("notes",
           [](const Report& self) {
             return CellToPython(
                 Cell::List(self.notes.begin(), self.notes.end()));
           })
      .def("text",
           [](const Report& self, const std::string& table) {
             return Text(
                 table.empty()
                     ? self.ToText()
                     : Unwrap(self.FindTable(table), "InputError")->ToText());
           })
      .def("json", &Report::ToJson)
      .def("csv",
           [](const Report& self, const std::string& table) {
             return Text(Unwrap(self.FindTable(table), "InputError")->ToCsv());
           })
      .def("save", [](const Report& self, const std::string& path,
                      const std::string& table) {
        if (!table.empty()) Check(self.FindTable(table).status(), "InputError");
        Check(self.Save(path, table), "FileError");
      });
  module.def("analyze", Analyze);
  module.def("diff", Compare);
}

}  // namespace wick::python
