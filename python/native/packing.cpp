#include "python/native/packing.hpp"

#include <aicf/base/shape.hpp>

namespace aicf::python {
namespace {

/// A view that is in pairs if the array has u8 and the tensor that it stands for has 4 bits.
Array view_of(nb::handle array, AicfDtype dtype, OperandName name,
              std::pmr::memory_resource& memory) {
  const Framework& framework = Framework::of(array, name);
  Array view = framework.view(array, name, memory);
  framework.require_plain(array, view.tensor.data, framework.mode(), name);
  if (view.tensor.dtype == AICF_U8 && base::dtype_bits(dtype) == 4)
    view_as_pairs(view, dtype, name);
  return view;
}

}  // namespace

TensorDesc view_as_packed(const Context& context, const Op& op, size_t slot, nb::handle packed,
                          const TensorDesc& bytes, std::pmr::memory_resource& memory) {
  const OperandName name = op.name_of(slot);
  const nb::object its_op = packed.attr("op");
  const nb::object its_input = packed.attr("input");
  if (text_of(its_op, "op") != name.op || text_of(its_input, "input") != name.operand) {
    base::reject(name.text(), " was packed as the ", printed(its_input), " of ", printed(its_op));
  }
  const TensorDesc type = type_of(packed, name, memory).tensor;
  TensorDesc tensor = dense_array(type.dtype, base::shape_of(type), bytes.device, memory).tensor;
  tensor.data = bytes.data;
  tensor.format = op.format_named(slot, text_of(packed.attr("format"), "format")).id;
  const auto size = static_cast<int64_t>(context.packed_size(name.op, name.operand, tensor));
  if (bytes.dtype != AICF_U8 || bytes.ndim != 1 || bytes.shape[0] != size ||
      (size > 1 && bytes.stride[0] != 1)) {
    base::reject(name.text(), " is a packed ", base::tensor_text(tensor),
                 ", whose data must be a contiguous u8[", size, "], not ",
                 base::tensor_text(bytes));
  }
  return tensor;
}

nb::tuple pack(nb::handle op_name, nb::handle input, nb::handle array, nb::handle format) {
  const SharedContext context = process_runtime().context();
  const auto op = process_runtime().op(text_of(op_name, "the op's name"));
  const size_t slot = op->input_named(text_of(input, "the input's name"));
  const OperandName name = op->name_of(slot);
  std::pmr::monotonic_buffer_resource memory;
  const Array strided = view_of(array, op->pairs_in_bytes(slot), name, memory);

  TensorDesc packed = strided.tensor;
  packed.format = op->format_named(slot, text_of(format, "format")).id;
  const std::array size{static_cast<int64_t>(context->packed_size(name.op, name.operand, packed))};
  const nb::object data = Framework::of(array, name).empty({AICF_U8, size}, cpu());
  packed.data = view_of(data, AICF_U8, name, memory).tensor.data;
  without_gil([&] { context->pack(name.op, name.operand, strided.tensor, packed); });

  nb::list shape;
  for (const int64_t length : base::shape_of(packed)) shape.append(length);
  return nb::make_tuple(data, name_of(packed.dtype), tuple_of(shape));
}

nb::object unpack(nb::handle packed, nb::handle data) {
  const SharedContext context = process_runtime().context();
  const auto op = process_runtime().op(text_of(packed.attr("op"), "op"));
  const size_t slot = op->input_named(text_of(packed.attr("input"), "input"));
  const OperandName name = op->name_of(slot);
  std::pmr::monotonic_buffer_resource memory;
  const Array bytes = view_of(data, AICF_U8, name, memory);
  const TensorDesc from = view_as_packed(*context, *op, slot, packed, bytes.tensor, memory);

  nb::object array = Framework::of(data, name).empty({from.dtype, base::shape_of(from)}, cpu());
  const Array to = view_of(array, from.dtype, name, memory);
  without_gil([&] { context->pack(name.op, name.operand, from, to.tensor); });
  return array;
}

}  // namespace aicf::python
