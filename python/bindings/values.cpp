#include "values.h"

namespace tilewright::python {
namespace {

std::string describe(nb::handle object) {
  if (object.is_none() || nb::isinstance<nb::str>(object)) return nb::repr(object).c_str();
  return "a value of type " + class_name(object);
}

std::int64_t integer_from_python(nb::handle object) {
  int overflow = 0;
  const std::int64_t value = PyLong_AsLongLongAndOverflow(object.ptr(), &overflow);
  if (overflow != 0) {
    throw CompileError(std::string(nb::repr(object).c_str()) + " does not fit in 64 bits");
  }
  return value;
}

/// The Python number itself, or that of a NumPy scalar or a tensor without dimensions.
nb::object as_number(nb::handle object) {
  const auto is_number = [](nb::handle value) {
    return PyLong_Check(value.ptr()) || PyFloat_Check(value.ptr());
  };
  if (is_number(object)) return nb::borrow(object);
  if (nb::hasattr(object, "item") && nb::getattr(object, "ndim", nb::none()).equal(nb::int_(0))) {
    nb::object item = object.attr("item")();
    if (is_number(item)) return item;
  }
  return {};
}

}  // namespace

bool is_operand(nb::handle object) {
  return nb::isinstance<Operand>(object) || as_number(object).is_valid();
}

void read(nb::handle object, Operand& value) {
  if (nb::isinstance<Operand>(object)) {
    value = nb::cast<const Operand&>(object);
    return;
  }
  const nb::object number = as_number(object);
  if (!number.is_valid()) {
    throw CompileError("expected a buffer, a slice or a scalar, but got " + describe(object));
  }
  if (PyBool_Check(number.ptr())) {
    value = number.ptr() == Py_True;
  } else if (PyLong_Check(number.ptr())) {
    value = integer_from_python(number);
  } else {
    value = PyFloat_AsDouble(number.ptr());
  }
}

void read(nb::handle object, Expr& value) {
  if (!is_operand(object)) throw CompileError("expected a scalar, but got " + describe(object));
  value = from_python<Operand>(object);
}

void read(nb::handle object, Exprs& values) {
  if (!object.is_none()) read<Expr>(object, values);
}

void read(nb::handle object, DType& value) {
  // Covers torch.float16 and numpy.float16 too.
  const nb::object text = nb::module_::import_("tilewright.dtypes").attr("dtype_name")(object);
  const std::optional<DType> dtype = parse_dtype(from_python<std::string>(text));
  if (!dtype) {
    std::string known;
    for (int i = 0; i < kDTypeCount; ++i) {
      known += (i == 0 ? "" : ", ") + std::string(name(static_cast<DType>(i)));
    }
    throw CompileError("unknown dtype " + describe(text) + "; the dtypes are " + known);
  }
  value = *dtype;
}

void read(nb::handle object, Op& value) {
  const std::optional<Op> op = parse_op(from_python<std::string>(object));
  if (!op) throw CompileError("unknown operation " + describe(object));
  value = *op;
}

void read(nb::handle object, bool& value) {
  const auto flag = from_python<Expr>(object);
  if (!flag.as_int()) throw CompileError("expected True or False, but got " + to_string(flag));
  value = !flag.equals(0);
}

void read(nb::handle object, int& value) {
  const Expr index = to_index(from_python<Expr>(object));
  const std::optional<std::int64_t> constant = index.as_int();
  if (!constant || *constant != static_cast<int>(*constant)) {
    throw CompileError("expected a small constant integer, but got " + to_string(index));
  }
  value = static_cast<int>(*constant);
}

void read(nb::handle object, std::string& value) {
  if (!nb::isinstance<nb::str>(object)) {
    throw CompileError("expected a string, but got " + describe(object));
  }
  const auto bytes = nb::steal<nb::bytes>(
      checked(PyUnicode_AsEncodedString(object.ptr(), "utf-8", "surrogateescape")).release());
  value.assign(bytes.c_str(), bytes.size());
}

void read(nb::handle object, std::function<Expr(Expr)>& formula) {
  if (object.is_none()) return;
  formula = [object](const Expr& x) { return from_python<Expr>(object(to_python(x))); };
}

void read(nb::handle object, std::function<Expr(const Exprs&)>& formula) {
  formula = [object](const Exprs& elements) {
    nb::list arguments;
    for (const Expr& x : elements) arguments.append(to_python(x));
    return from_python<Expr>(object(*arguments));
  };
}

nb::object to_python(const Operand& operand) { return nb::cast(operand, nb::rv_policy::copy); }

nb::object to_python(const Exprs& exprs) {
  nb::list items;
  for (const Expr& expr : exprs) {
    const std::optional<std::int64_t> constant = expr.as_int();
    items.append(constant ? nb::cast(*constant) : to_python(expr));
  }
  return nb::tuple(items);
}

}  // namespace tilewright::python
