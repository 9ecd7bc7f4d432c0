#pragma once

#include <functional>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "bindings.h"
#include "tilewright/builder.h"

// The values of a kernel's source, as the builder takes them. Python sees expressions, buffers,
// points and slices as one class, Operand. A value that does not fit throws CompileError.

namespace tilewright::python {

void read(nb::handle object, Operand& value);
void read(nb::handle object, Expr& value);
/// None is an empty list.
void read(nb::handle object, Exprs& values);
void read(nb::handle object, DType& value);
void read(nb::handle object, Op& value);
void read(nb::handle object, bool& value);
void read(nb::handle object, int& value);
void read(nb::handle object, std::string& value);
void read(nb::handle object, std::function<Expr(Expr)>& formula);
void read(nb::handle object, std::function<Expr(const Exprs&)>& formula);

template <class Enum>
requires std::is_enum_v<Enum>
void read(nb::handle object, Enum& value) { value = nb::cast<Enum>(object); }

template <class T>
void read(nb::handle object, std::optional<T>& value);
/// A lone value is a list of one.
template <class T>
void read(nb::handle object, std::vector<T>& values);

template <class T>
T from_python(nb::handle object) {
  T value = [] {
    if constexpr (std::is_same_v<T, Operand>) {
      return Operand(Expr());
    } else {
      return T{};
    }
  }();
  read(object, value);
  return value;
}

inline bool is_sequence(nb::handle object) {
  return PyList_Check(object.ptr()) || PyTuple_Check(object.ptr());
}

template <class T>
void read(nb::handle object, std::optional<T>& value) {
  if (!object.is_none()) value = from_python<T>(object);
}

template <class T>
void read(nb::handle object, std::vector<T>& values) {
  if (!is_sequence(object)) return values.push_back(from_python<T>(object));
  for (const nb::handle item : object) values.push_back(from_python<T>(item));
}

/// Calls `function` with each argument converted to its parameter's type.
template <class... Parameters, class Function>
auto call_with(const Function& function, const nb::args& arguments) {
  if (arguments.size() != sizeof...(Parameters)) throw TypeError("wrong number of arguments");
  return [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    // Braces convert from left to right, so the first mistake is the one reported.
    std::tuple<Parameters...> values{from_python<Parameters>(arguments[kIndex])...};
    return std::apply(function, std::move(values));
  }
  (std::index_sequence_for<Parameters...>());
}

/// Whether `from_python<Operand>` takes it.
bool is_operand(nb::handle object);

nb::object to_python(const Operand& operand);
/// A tuple, in which integer constants are Python integers.
nb::object to_python(const Exprs& exprs);

}  // namespace tilewright::python
