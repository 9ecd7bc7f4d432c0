#include "tilewright/ops.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "operator_call.h"

namespace tilewright::python {
namespace {

using ops::MatrixView;

/// The class tilewright.ops.Packed, and the names of its fields.
struct PackedClass {
  nb::handle type;
  nb::handle data = PyUnicode_InternFromString("data");
  nb::handle shape = PyUnicode_InternFromString("shape");
  nb::handle layout = PyUnicode_InternFromString("layout");
};
const PackedClass* packed_class = nullptr;

bool is_packed(nb::handle object) {
  return packed_class != nullptr && object.type().is(packed_class->type);
}

std::string_view text_of(nb::handle object, const char* name) {
  if (!nb::isinstance<nb::str>(object)) {
    throw TypeError(std::string("argument '") + name + "' must be a string, not " +
                    class_name(object));
  }
  return nb::cast<std::string_view>(object);
}

MatrixView read_matrix(OperatorCall& call, nb::handle object, const std::string& name) {
  if (!is_packed(object)) return call.read(object, name);
  std::vector<std::int64_t> shape;
  if (!nb::try_cast(nb::getattr(object, packed_class->shape), shape)) {
    throw TypeError("the shape of the packed argument '" + name + "' must hold integers");
  }
  return {call.read(call.keep(nb::getattr(object, packed_class->data)), name), shape,
          ops::parse_format(text_of(nb::getattr(object, packed_class->layout), "layout"))};
}

std::vector<MatrixView> read_matrices(OperatorCall& call, const nb::tuple& objects,
                                      const std::string& name) {
  std::vector<MatrixView> views;
  views.reserve(objects.size());
  for (const nb::handle object : objects) {
    views.push_back(read_matrix(call, object, name + '[' + std::to_string(views.size()) + ']'));
  }
  return views;
}

std::optional<DType> read_out_dtype(nb::handle object) {
  if (object.is_none()) return std::nullopt;
  const std::string_view name = text_of(object, "out_dtype");
  if (const std::optional<DType> dtype = parse_dtype(name)) return dtype;
  throw TypeError("argument 'out_dtype' must be a dtype, not '" + std::string(name) + "'");
}

nb::object matmul(nb::handle a_object, nb::handle b_object, nb::handle bias, nb::handle activation,
                  nb::handle out_dtype, nb::handle out_object) {
  OperatorCall call;
  const MatrixView a = read_matrix(call, a_object, "a");
  const MatrixView b = read_matrix(call, b_object, "b");
  const ops::MatmulOptions options{call.read_optional(bias, "bias"),
                                   activation.is_none()
                                       ? ops::Activation::none
                                       : ops::parse_activation(text_of(activation, "activation")),
                                   read_out_dtype(out_dtype)};
  if (out_object.is_none()) {
    return call.wrap(OperatorCall::run([&] { return ops::matmul(a, b, options); }));
  }
  const TensorView out = call.read(out_object, "out");
  OperatorCall::run([&] { ops::matmul(a, b, out, options); });
  mark_written(out_object);
  return nb::borrow(out_object);
}

nb::object grouped_matmul(nb::handle a_object, nb::handle b_object, nb::handle offsets_object) {
  OperatorCall call;
  const MatrixView a = read_matrix(call, a_object, "a");
  const MatrixView b = read_matrix(call, b_object, "b");
  const TensorView offsets = call.read(offsets_object, "offsets");
  return call.wrap(OperatorCall::run([&] { return ops::grouped_matmul(a, b, offsets); }));
}

nb::list grouped_matmul_list(const nb::tuple& a_objects, const nb::tuple& b_objects) {
  OperatorCall call;
  const std::vector<MatrixView> a = read_matrices(call, a_objects, "a");
  const std::vector<MatrixView> b = read_matrices(call, b_objects, "b");
  nb::list results;
  for (Tensor& out : OperatorCall::run([&] { return ops::grouped_matmul(a, b); })) {
    results.append(call.wrap(std::move(out)));
  }
  return results;
}

nb::object grouped_outer(nb::handle a_object, nb::handle c_object, nb::handle offsets_object) {
  OperatorCall call;
  const TensorView a = call.read(a_object, "a");
  const TensorView c = call.read(c_object, "c");
  const TensorView offsets = call.read(offsets_object, "offsets");
  return call.wrap(OperatorCall::run([&] { return ops::grouped_outer(a, c, offsets); }));
}

nb::object quant_matmul(nb::handle a_object, nb::handle b_object, nb::handle scale_object,
                        nb::handle token_scale_object, nb::handle out_dtype) {
  OperatorCall call;
  const MatrixView a = read_matrix(call, a_object, "a");
  const MatrixView b = read_matrix(call, b_object, "b");
  const TensorView scale = call.read(scale_object, "scale");
  const TensorView token_scale = call.read(token_scale_object, "per_token_scale");
  const DType dtype = read_out_dtype(out_dtype).value_or(DType::float16);
  return call.wrap(
      OperatorCall::run([&] { return ops::quant_matmul(a, b, scale, token_scale, dtype); }));
}

ops::Order read_order(nb::handle layout) {
  return ops::parse_format(text_of(layout, "layout")).order;
}

nb::object pack(nb::handle b_object, nb::handle layout) {
  OperatorCall call;
  const TensorView b = call.read(b_object, "b");
  const ops::Order order = read_order(layout);
  const ops::Packed packed = OperatorCall::run([&] { return ops::pack(b, order); });
  return packed_class->type(call.wrap(packed.data), nb::tuple(nb::cast(packed.shape)),
                            to_string(packed.format));
}

nb::tuple describe_blocks(std::string_view dtype_name, nb::handle layout) {
  const std::optional<DType> dtype = parse_dtype(dtype_name);
  if (!dtype) throw TypeError("pack: argument 'b' cannot have dtype " + std::string(dtype_name));
  const ops::Blocks blocks = ops::blocks_of(*dtype, read_order(layout));
  return nb::make_tuple(to_string(blocks.format), blocks.rows, blocks.columns);
}

nb::object unpack(nb::handle object) {
  OperatorCall call;
  const MatrixView packed = read_matrix(call, object, "packed");
  return call.wrap(OperatorCall::run([&] { return ops::unpack(packed); }));
}

}  // namespace

nb::object packed_data(nb::handle object) {
  return is_packed(object) ? nb::getattr(object, packed_class->data) : nb::borrow(object);
}

void bind_ops(nb::module_& module) {
  // None is refused further on, with the parameter's name.
  const auto any = nb::arg().none();
  module.def("matmul", matmul, any, any, any, any, any, any);
  module.def("grouped_matmul", grouped_matmul, any, any, any);
  module.def("grouped_matmul_list", grouped_matmul_list);
  module.def("grouped_outer", grouped_outer);
  module.def("quant_matmul", quant_matmul, any, any, any, any, any);
  module.def("pack", pack, any, any);
  module.def("describe_blocks", describe_blocks, nb::arg(), any);
  module.def("unpack", unpack, any);
  module.def("set_packed_class",
             [](nb::object type) { packed_class = new PackedClass{type.release()}; });
}

}  // namespace tilewright::python
