#include <nanobind/stl/string.h>

#include "values.h"

namespace tilewright::python {
namespace {

using Binary = Expr (*)(const Expr&, const Expr&);

template <Op kOp>
Expr binary(const Expr& a, const Expr& b) {
  return call(kOp, {a, b});
}

Expr scalar(nb::handle object) { return from_python<Expr>(object); }

Subscript to_subscript(nb::handle item) {
  if (!PySlice_Check(item.ptr())) return scalar(item);
  const auto part = [&](const char* name) {
    const nb::object value = item.attr(name);
    return value.is_none() ? Expr() : scalar(value);
  };
  if (const Expr step = part("step"); step.defined() && !step.equals(1)) {
    throw CompileError("a slice cannot have a step; T.deinterleave and T.flip rearrange a tile");
  }
  return slice(part("start"), part("stop"));
}

Operand subscript(const Operand& self, nb::handle key) {
  if (!self.is_whole()) {
    throw CompileError("only a whole buffer takes subscripts, not a slice or a scalar");
  }
  std::vector<Subscript> subscripts;
  if (is_sequence(key)) {
    for (const nb::handle item : key) subscripts.push_back(to_subscript(item));
  } else {
    subscripts.push_back(to_subscript(key));
  }
  return {self.buffer(), std::move(subscripts)};
}

bool is_constant(const Operand& self) {
  return self.is_scalar() && Expr(self).is(ExprKind::constant);
}

std::string describe(const Operand& self) {
  if (self.is_scalar() || self.is_point()) return to_string(Expr(self));
  return (self.is_slice() ? "a slice of " : "") + self.buffer()->name;
}

/// A constant as a Python number.
nb::object constant_value(const Operand& self) {
  if (!is_constant(self)) {
    throw CompileError(describe(self) +
                       " is known only when the kernel runs, but Python needs its value now");
  }
  const Expr value = self;
  if (is_float(value.dtype())) return nb::float_(to_double(value->value, value.dtype()));
  if (value.dtype() == DType::boolean) return nb::bool_(value->value != 0);
  return nb::int_(value->value);
}

void bind_operators(nb::class_<Operand>& operand) {
  const auto define = [&](const char* name, Binary function, bool reflected = false) {
    operand.def(
        name,
        [=](nb::handle self, nb::handle other) -> nb::object {
          if (!is_operand(other)) return nb::borrow(Py_NotImplemented);
          if (reflected) std::swap(self, other);
          return to_python(function(scalar(self), scalar(other)));
        },
        nb::arg("other").none());
  };
  const auto arithmetic = [&](const std::string& stem, Binary function) {
    define(("__" + stem + "__").c_str(), function);
    define(("__r" + stem + "__").c_str(), function, true);
  };
  arithmetic("add", operator+);
  arithmetic("sub", operator-);
  arithmetic("mul", operator*);
  arithmetic("truediv", operator/);
  arithmetic("floordiv", floordiv);
  arithmetic("mod", operator%);
  arithmetic("pow", binary<Op::pow>);
  arithmetic("and", binary<Op::bit_and>);
  arithmetic("or", binary<Op::bit_or>);
  arithmetic("xor", binary<Op::bit_xor>);
  arithmetic("lshift", binary<Op::shl>);
  arithmetic("rshift", binary<Op::shr>);
  define("__eq__", operator==);
  define("__ne__", operator!=);
  define("__lt__", operator<);
  define("__le__", operator<=);
  define("__gt__", operator>);
  define("__ge__", operator>=);
  for (const auto& [name, op] : {std::pair{"__neg__", Op::neg}, std::pair{"__abs__", Op::abs},
                                 std::pair{"__invert__", Op::bit_not}}) {
    operand.def(name, [op = op](nb::handle self) { return to_python(call(op, {scalar(self)})); });
  }
  operand.def("__pos__", [](nb::handle self) { return to_python(scalar(self)); });
}

/// Lets Python's own functions work on constants.
void bind_conversions(nb::class_<Operand>& operand) {
  for (const auto& [name, convert] :
       {std::pair{"__int__", &PyNumber_Long}, std::pair{"__float__", &PyNumber_Float},
        std::pair{"__index__", &PyNumber_Index}}) {
    operand.def(name, [convert = convert](const Operand& self) {
      return checked(convert(constant_value(self).ptr()));
    });
  }
  operand.def("__bool__", [](const Operand& self) { return nb::bool_(constant_value(self)); });
  operand.def("__round__", [](const Operand& self, const nb::args& digits) {
    return constant_value(self).attr("__round__")(*digits);
  });
  operand.def("__hash__", [](nb::handle self) { return PyBaseObject_Type.tp_hash(self.ptr()); });
  // Without this, Python would iterate by subscript and never stop.
  operand.def("__iter__", [](const Operand& self) {
    throw CompileError(describe(self) + " cannot be unpacked or iterated; loop over its indices");
  });
}

/// Defines a function of the builder's values.
template <class... Parameters>
void define_function(nb::module_& module, const char* name, Expr (*function)(Parameters...)) {
  module.def(name, [function](const nb::args& arguments) {
    return to_python(call_with<std::decay_t<Parameters>...>(function, arguments));
  });
}

}  // namespace

void bind_operands(nb::module_& module) {
  nb::class_<Operand> operand(module, "Operand", "A scalar, a buffer, or a point or slice of one.");
  operand.def_prop_ro("is_scalar", &Operand::is_scalar)
      .def_prop_ro("is_point", &Operand::is_point)
      .def_prop_ro("is_constant", is_constant)
      .def_prop_ro("value", constant_value)
      .def_prop_ro("dtype", [](const Operand& self) { return std::string(name(self.dtype())); })
      .def_prop_ro("shape",
                   [](const Operand& self) {
                     return to_python(self.is_scalar() ? Exprs{} : self.extents());
                   })
      .def(
          "astype",
          [](nb::handle self, nb::handle dtype) {
            return to_python(cast(scalar(self), from_python<DType>(dtype)));
          },
          nb::arg("dtype"))
      .def("__getitem__", subscript, nb::arg("key").none())
      .def("__repr__", describe);
  // Makes a NumPy scalar on the left of an operator defer to this class.
  operand.attr("__array_ufunc__") = nb::none();
  bind_operators(operand);
  bind_conversions(operand);

  module.def("call", [](nb::handle op, const nb::args& arguments) {
    Exprs operands;
    for (const nb::handle argument : arguments) operands.push_back(scalar(argument));
    return to_python(call(from_python<Op>(op), std::move(operands)));
  });
  define_function(module, "variable", variable);
  define_function(module, "cast", cast);
  define_function(module, "bitcast", bitcast);
  define_function(module, "select", tilewright::select);
  define_function(module, "ceildiv", ceildiv);
  define_function(module, "logical_and", Binary{operator&&});
  define_function(module, "logical_or", Binary{operator||});
  define_function(
      module, "logical_not", +[](const Expr& value) { return !value; });
}

}  // namespace tilewright::python
