#include "tilewright/check.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>

#include "gil.h"
#include "tensors.h"
#include "tilewright/profile.h"

// Results cross over as dicts, whose keys are the attributes of the classes in tilewright.check.

namespace tilewright::python {
namespace {

using namespace nb::literals;

template <class... Entries>
nb::object record(Entries&&... entries) {
  return nb::handle(reinterpret_cast<PyObject*>(&PyDict_Type))(std::forward<Entries>(entries)...);
}

nb::object to_python(const std::string& text) { return lenient_text(text); }

nb::object to_python(const Finding& finding) {
  return record("kind"_a = lenient_text(name(finding.kind)),
                "severity"_a = lenient_text(name(finding.severity)),
                "file"_a = lenient_text(finding.where.file), "line"_a = finding.where.line,
                "message"_a = lenient_text(finding.message),
                "other_file"_a = lenient_text(finding.other.file),
                "other_line"_a = finding.other.line, "count"_a = finding.count);
}

nb::object to_python(const Allocation& tile) {
  return record("name"_a = tile.name, "space"_a = lenient_text(name(tile.space)),
                "bytes"_a = tile.bytes, "copies"_a = tile.copies, "estimated"_a = tile.estimated,
                "launch"_a = tile.launch, "file"_a = lenient_text(tile.where.file),
                "line"_a = tile.where.line);
}

nb::object to_python(const Peak& peak) {
  return record("space"_a = lenient_text(name(peak.space)), "bytes"_a = peak.bytes,
                "capacity"_a = peak.capacity, "launch"_a = peak.launch);
}

nb::object to_python(const Profile::Pipe& pipe) {
  return record("name"_a = pipe.name, "microseconds"_a = pipe.microseconds,
                "file"_a = lenient_text(pipe.where.file), "line"_a = pipe.where.line);
}

nb::object to_python(const Profile::Span& span) {
  return record("lane"_a = span.lane, "label"_a = span.label, "start"_a = span.start,
                "microseconds"_a = span.microseconds, "block"_a = span.block,
                "file"_a = lenient_text(span.where.file), "line"_a = span.where.line);
}

template <class T>
nb::list to_python(const std::vector<T>& items) {
  nb::list list;
  for (const T& item : items) list.append(to_python(item));
  return list;
}

/// Calls `action` on a call's arguments, and lets other threads run meanwhile.
template <class Action>
auto with_arguments(const Kernel& kernel, const nb::tuple& objects, const Action& action) {
  const Arguments call = read_arguments(kernel, objects);
  const WithoutGil released;
  return action(std::span<const Argument>(call.arguments));
}

}  // namespace

void bind_check(nb::module_& module) {
  module.def("with_ascend_options", [](Program program, bool auto_sync, bool multi_buffer) {
    program.ascend = {auto_sync, multi_buffer};
    return program;
  });
  module.def("check", [](const Kernel& kernel, const nb::tuple& objects, const std::string& chip) {
    const Report report = with_arguments(kernel, objects, [&](auto arguments) {
      return check(kernel, arguments, find_architecture(chip));
    });
    return record("findings"_a = to_python(report.findings), "memory"_a = to_python(report.memory),
                  "peaks"_a = to_python(report.peaks),
                  "not_checked"_a = to_python(report.not_checked));
  });
  module.def("fits", [](const Kernel& kernel, const nb::tuple& objects, const std::string& chip) {
    return with_arguments(kernel, objects, [&](auto arguments) {
      return fits(kernel, arguments, find_architecture(chip));
    });
  });
  module.def("profile", [](const Kernel& kernel, const nb::tuple& objects, const std::string& chip,
                           std::size_t most_spans) {
    const Profile result = with_arguments(kernel, objects, [&](auto arguments) {
      return profile(kernel, arguments, find_architecture(chip), most_spans);
    });
    return record("microseconds"_a = result.microseconds, "pipes"_a = to_python(result.pipes),
                  "memory_microseconds"_a = result.memory_microseconds,
                  "loaded_bytes"_a = result.loaded_bytes, "stored_bytes"_a = result.stored_bytes,
                  "fits"_a = result.fits, "spans"_a = to_python(result.spans));
  });
  module.def(
      "verify",
      [](const Kernel& kernel, const nb::tuple& objects, std::optional<double> tolerance) {
        with_arguments(kernel, objects,
                       [&](auto arguments) { verify(kernel, arguments, tolerance); });
      },
      "kernel"_a, "arguments"_a, "tolerance"_a.none());
}

}  // namespace tilewright::python
