#include "tilewright/kernel.h"

#include <nanobind/stl/string.h>

#include "gil.h"
#include "loose_arguments.h"
#include "tensors.h"
#include "values.h"

namespace tilewright::python {
namespace {

/// What a call without tensor arguments returns.
TensorType default_output;
bool reshapes_allowed = false;

Argument number_from_view(const TensorView& view, const std::string& name) {
  if (view.elements() != 1 || view.device != Device::cpu) {
    throw TypeError("argument '" + name + "' must be a number, or one element on the CPU");
  }
  const Bits value = read_element(view.data, view.dtype);
  return is_float(view.dtype) ? Argument(to_double(value, view.dtype)) : Argument(value);
}

Argument number_from_int(PyObject* object, const Parameter& parameter) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object, &overflow);
  if (overflow == 0) return value;
  if (!is_float(parameter.dtype)) {
    throw ValueError("argument '" + parameter.name() + "' does not fit in " +
                     std::string(name(parameter.dtype)));
  }
  return PyFloat_AsDouble(checked(PyNumber_Float(object)).ptr());
}

struct Call : Arguments {
  bool ranks_match = true;

  void add_tensor(PyObject* object, const Parameter& parameter) {
    const TensorType type = tensor_type(Py_TYPE(object));
    arguments.emplace_back(object == Py_None ? kAbsent
                                             : view_of(object, type, parameter.name(), owners));
    ranks_match &= std::get<TensorView>(arguments.back()).rank == parameter.buffer.rank();
    if (!output_type.is_torch && object != Py_None) output_type = type;
  }

  void add_scalar(PyObject* object, const Parameter& parameter) {
    if (PyLong_Check(object)) return arguments.push_back(number_from_int(object, parameter));
    if (PyFloat_Check(object)) return arguments.push_back(PyFloat_AS_DOUBLE(object));
    const TensorType type = tensor_type(Py_TYPE(object));
    if (type.protocol == TensorType::Protocol::none) {
      throw TypeError("argument '" + parameter.name() + "' must be a number, not " +
                      class_name(object));
    }
    arguments.push_back(
        number_from_view(view_of(object, type, parameter.name(), owners), parameter.name()));
  }
};

Call read_call(const Kernel& kernel, PyObject* objects) {
  const std::vector<int>& inputs = kernel.inputs();
  const auto count = static_cast<std::size_t>(PyTuple_GET_SIZE(objects));
  Call call;
  if (count == inputs.size()) {
    call.arguments.reserve(count);
    for (std::size_t i = 0; i < count; ++i) {
      const Parameter& parameter = kernel.program().parameters[inputs[i]];
      PyObject* object = PyTuple_GET_ITEM(objects, i);
      parameter.buffer.defined() ? call.add_tensor(object, parameter)
                                 : call.add_scalar(object, parameter);
    }
    if (!call.ranks_match) conform_arguments(kernel, call.arguments, reshapes_allowed);
  } else {
    call.arguments.resize(count);  // for the kernel to refuse
  }
  return call;
}

void mark_outputs_written(const Kernel& kernel, PyObject* objects) {
  for (const int place : kernel.written_arguments()) {
    if (place < PyTuple_GET_SIZE(objects)) mark_written(PyTuple_GET_ITEM(objects, place));
  }
}

nb::object run(const Kernel& kernel, PyObject* objects) {
  const Call call = read_call(kernel, objects);
  mark_outputs_written(kernel, objects);
  std::vector<Tensor> outputs;
  {
    const WithoutGil released;
    outputs = kernel.run(call.arguments);
  }
  if (outputs.empty()) return nb::none();
  const bool saw_tensor = call.output_type.protocol != TensorType::Protocol::none;
  const TensorType& like = saw_tensor ? call.output_type : default_output;
  if (outputs.size() == 1) return wrap_output(std::move(outputs[0]), like);
  nb::list list;
  for (Tensor& output : outputs) list.append(wrap_output(std::move(output), like));
  return list;
}

/// The type's call slot, so that no dispatcher or Python frame stands between.
PyObject* call_kernel(PyObject* self, PyObject* arguments, PyObject* keywords) {
  try {
    if (!nb::inst_ready(self)) throw TypeError("the kernel is not initialised");
    if (keywords != nullptr && PyDict_GET_SIZE(keywords) != 0) {
      throw TypeError("a kernel takes its arguments by position");
    }
    return run(*nb::inst_ptr<Kernel>(self), arguments).release().ptr();
  } catch (...) {
    raise_current_exception();
    return nullptr;
  }
}

nb::list pick_parameters(const Kernel& kernel, const std::vector<int>& indices) {
  nb::list list;
  for (const int index : indices) list.append(Parameter(kernel.program().parameters[index]));
  return list;
}

void bind_program(nb::module_& module) {
  nb::class_<Parameter>(module, "Parameter", "A parameter of a kernel.")
      .def_prop_ro("name", &Parameter::name)
      .def_prop_ro(
          "dtype",
          [](const Parameter& self) {
            return std::string(name(self.buffer.defined() ? self.buffer->dtype : self.dtype));
          })
      .def_prop_ro("shape", [](const Parameter& self) {
        return self.buffer.defined() ? to_python(self.buffer->shape) : nb::none();
      });
  nb::class_<Program>(module, "Program", "What T.prim_func makes of a function.")
      .def_ro("name", &Program::name)
      .def("__str__", [](const Program& self) { return to_string(self); });
}

}  // namespace

Arguments read_arguments(const Kernel& kernel, const nb::tuple& objects) {
  return read_call(kernel, objects.ptr());
}

void bind_kernel(nb::module_& module) {
  bind_program(module);
  static const PyType_Slot kSlots[] = {{Py_tp_call, reinterpret_cast<void*>(call_kernel)}, {}};
  using ReleaseGil = nb::call_guard<WithoutGil>;
  nb::class_<Kernel>(module, "Kernel", nb::type_slots(kSlots))
      .def("__init__",
           [](Kernel* self, const Program& program, const nb::list& out_idx,
              const std::string& target) {
             new (self)
                 Kernel(program, {from_python<std::vector<int>>(out_idx), parse_target(target)});
           })
      .def("prepare", &Kernel::prepare, ReleaseGil(),
           "Builds the native code for contiguous tensors now, not at the first call.")
      .def(
          "_source",
          [](const Kernel& self, const std::string& target) {
            return self.source(parse_target(target));
          },
          ReleaseGil())
      .def_prop_ro("program", &Kernel::program)
      .def_prop_ro("inputs",
                   [](const Kernel& self) { return pick_parameters(self, self.inputs()); })
      .def_prop_ro("outputs",
                   [](const Kernel& self) { return pick_parameters(self, self.outputs()); });
  module.def("allow_reshapes", [] { reshapes_allowed = true; });
  module.def("set_default_output", [](const nb::type_object& type) {
    default_output = tensor_type(reinterpret_cast<PyTypeObject*>(type.ptr()));
  });
}

}  // namespace tilewright::python
