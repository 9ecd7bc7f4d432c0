#include <nanobind/stl/string.h>

#include <utility>

#include "values.h"

namespace tilewright::python {
namespace {

/// A builder that knows which line of the user's source is being read.
struct SourceBuilder {
  SourceBuilder(std::string name, Location where) : builder(std::move(name), where), here(where) {}

  Builder builder;
  Location here;
};

using Class = nb::class_<SourceBuilder>;

Location locate(nb::handle file, int line) {
  return Location::intern(from_python<std::string>(file), line);
}

/// Defines a method from `function(builder, parameters..., location)`.
template <class... Parameters, class Function>
void define_with(Class& type, const char* name, Function function) {
  type.def(name, [function](SourceBuilder& self, const nb::args& arguments) -> nb::object {
    const auto located = [&](const Parameters&... values) {
      return std::invoke(function, self.builder, values..., self.here);
    };
    if constexpr (std::is_void_v<std::invoke_result_t<decltype(located), Parameters...>>) {
      call_with<Parameters...>(located, arguments);
      return nb::none();
    } else {
      return to_python(call_with<Parameters...>(located, arguments));
    }
  });
}

/// Defines a method that takes what the builder's does, in order, less the location.
template <class Result, class... Parameters>
void define(Class& type, const char* name, Result (Builder::*method)(Parameters...)) {
  using All = std::tuple<std::decay_t<Parameters>...>;
  [&]<std::size_t... kIndex>(std::index_sequence<kIndex...>) {
    define_with<std::tuple_element_t<kIndex, All>...>(type, name, method);
  }
  (std::make_index_sequence<sizeof...(Parameters) - 1>());
}

template <class Enum>
void define_enum(nb::module_& module, const char* name,
                 std::initializer_list<std::pair<const char*, Enum>> members) {
  nb::enum_<Enum> type(module, name);
  for (const auto& [member, value] : members) type.value(member, value);
}

/// For an enumeration that has a `name` function.
template <class Enum>
void define_enum(nb::module_& module, const char* type_name, Enum last) {
  nb::enum_<Enum> type(module, type_name);
  for (int i = 0; i <= static_cast<int>(last); ++i) {
    type.value(std::string(name(static_cast<Enum>(i))).c_str(), static_cast<Enum>(i));
  }
}

void bind_enums(nb::module_& module) {
  define_enum(module, "SignalKind", SignalKind::subblock_barrier);
  define_enum<Space>(module, "Space",
                     {{"automatic", Space::automatic},
                      {"ub", Space::ub},
                      {"l1", Space::l1},
                      {"l0a", Space::l0a},
                      {"l0b", Space::l0b},
                      {"l0c", Space::l0c}});
  define_enum<LoopKind>(module, "LoopKind",
                        {{"serial", LoopKind::serial},
                         {"parallel", LoopKind::parallel},
                         {"pipelined", LoopKind::pipelined}});
  define_enum<ScopeKind>(
      module, "ScopeKind",
      {{"cube", ScopeKind::cube}, {"vector", ScopeKind::vector}, {"pipe", ScopeKind::pipe}});
  define_enum<Rounding>(module, "Rounding",
                        {{"rint", Rounding::rint},
                         {"round", Rounding::round},
                         {"floor", Rounding::floor},
                         {"ceil", Rounding::ceil},
                         {"trunc", Rounding::trunc},
                         {"odd", Rounding::odd}});
}

void bind_structure(Class& type) {
  define_with<std::string, Exprs, DType>(
      type, "tensor",
      [](Builder& builder, const std::string& name, const Exprs& shape, DType dtype,
         Location here) { return builder.tensor(name, shape, dtype, {}, here); });
  define_with<std::string, DType>(
      type, "scalar", [](Builder& builder, const std::string& name, DType dtype, Location) {
        return builder.scalar(name, dtype);
      });
  define(type, "tile", &Builder::tile);
  define(type, "begin_launch", &Builder::begin_launch);
  define(type, "begin_loop", &Builder::begin_loop);
  define(type, "begin_if", &Builder::begin_if);
  define(type, "begin_scope", &Builder::begin_scope);
  type.def("begin_else", [](SourceBuilder& self) { self.builder.begin_else(); });
  type.def("end", [](SourceBuilder& self) { self.builder.end(); });
  type.def("sub_block", [](SourceBuilder& self) { return to_python(self.builder.sub_block()); });
  type.def("finish", [](SourceBuilder& self) { return self.builder.finish(); });
}

void bind_operations(Class& type) {
  define(type, "let", &Builder::let);
  define(type, "store", &Builder::store);
  define(type, "copy", &Builder::copy);
  define(type, "copy_relu", &Builder::copy_relu);
  define(type, "atomic_add", &Builder::atomic_add);
  define_with<Operand, Exprs>(
      type, "sized", [](Builder&, const Operand& operand, const Exprs& size, Location here) {
        return Builder::sized(operand, size, here);
      });
  define_with<Operand, Operand, Operand, Expr, bool, bool, Exprs>(
      type, "gemm",
      [](Builder& builder, const Operand& a, const Operand& b, const Operand& c, const Expr& clear,
         bool transpose_a, bool transpose_b, const Exprs& size, Location here) {
        builder.gemm(a, b, c, {clear, transpose_a, transpose_b, size}, here);
      });
  define(type, "apply", &Builder::apply);
  define(type, "map", &Builder::map);
  define(type, "clamp", &Builder::clamp);
  define(type, "convert", &Builder::convert);
  define(type, "fill", &Builder::fill);
  define(type, "arange", &Builder::arange);
  define(type, "reduce", &Builder::reduce);
  define(type, "scan", &Builder::scan);
  define(type, "reshape", &Builder::reshape);
  define(type, "alias", &Builder::alias);
  define(type, "transpose", &Builder::transpose);
  define(type, "flip", &Builder::flip);
  define(type, "concat", &Builder::concat);
  define(type, "pad", &Builder::pad);
  define(type, "gather", &Builder::gather);
  define(type, "interleave", &Builder::interleave);
  define(type, "deinterleave", &Builder::deinterleave);
  define(type, "signal", &Builder::signal);
  define(type, "print", &Builder::print);
}

}  // namespace

void bind_builder(nb::module_& module) {
  bind_enums(module);
  Class type(module, "Builder");
  type.def("__init__", [](SourceBuilder* self, const std::string& name, nb::handle file, int line) {
    new (self) SourceBuilder(name, locate(file, line));
  });
  type.def("at",
           [](SourceBuilder& self, nb::handle file, int line) { self.here = locate(file, line); });
  bind_structure(type);
  bind_operations(type);
}

}  // namespace tilewright::python
