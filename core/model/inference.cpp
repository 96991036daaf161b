#include "core/model/inference.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/tensor.hpp>
#include <array>

#include "core/model/device.hpp"

namespace aicf::core {
namespace {

/// Why an attribute's value is none that its type allows; empty if it is one.
std::string fault_of(const AicfAttrDesc& field, const std::byte* bytes) {
  if (field.type == AICF_ATTR_INT || field.type == AICF_ATTR_FLOAT) return {};
  if (field.type == AICF_ATTR_INT_LIST) {
    const auto list = load<AicfIntList>(bytes);
    if (list.count >= 0 && list.count <= std::ssize(list.values)) return {};
    return " has " + std::to_string(list.count) + " values, and may have 8 at most";
  }
  const auto value = load<int32_t>(bytes);
  const uint32_t choices = field.type == AICF_ATTR_BOOL ? 2 : field.num_enum_names;
  const bool valid = field.type == AICF_ATTR_DTYPE
                         ? value == AICF_DTYPE_NONE || base::dtype_bits(value) != 0
                         : static_cast<uint32_t>(value) < choices;
  return valid ? "" : " cannot be " + std::to_string(value);
}

void check_call(const Op& op, const AicfCall& call) {
  for (size_t slot = 0; slot < op.inputs().size(); ++slot) {
    const AicfOperandDesc& operand = *op.inputs()[slot];
    if (call.inputs[slot] == nullptr && (operand.flags & AICF_OPERAND_OPTIONAL) == 0) {
      refuse(op, std::string("input ") + operand.name + " is missing");
    }
  }
  for (const Op::Attribute& field : op.attributes()) {
    const auto* value = static_cast<const std::byte*>(call.attr) + field.offset;
    const std::string fault = fault_of(*field.descriptor, value);
    if (!fault.empty()) refuse(op, field.descriptor->name + fault);
  }
}

/// An output that cannot be stored is left undescribed, and reported as such.
void AICF_CALL set_output(void* self, uint32_t output, AicfDtype dtype, int32_t ndim,
                          const int64_t* shape) {
  auto& outputs = static_cast<Inference*>(self)->outputs;
  if (output >= outputs.size() || ndim < 0 || (ndim > 0 && shape == nullptr)) return;
  base::guarded(nullptr, 0, [&] { outputs[output] = {dtype, {shape, shape + ndim}}; });
}

}  // namespace

Inference infer(const Op& op, const AicfCall& call) {
  check_call(op, call);
  Inference result;
  result.outputs.resize(op.outputs().size());
  result.sizes.resize(op.sizes().size());
  AicfInference raw{AICF_INFERENCE_SIZE, &result, set_output, result.sizes.data(), 0, 0};
  call.message[0] = '\0';
  const Status status = op.descriptor().infer(op.descriptor().user_data, &call, &raw);
  if (status != AICF_OK) {
    call.message[call.message_size - 1] = '\0';
    std::string why = call.message[0] != '\0' ? call.message : "it refused the call";
    if (!why.starts_with(op.name() + ":")) why = op.name() + ": " + why;
    throw base::Error(status == AICF_INVALID_ARGUMENT ? status : AICF_ERROR, why);
  }
  for (size_t slot = 0; slot < result.outputs.size(); ++slot) {
    if (base::dtype_bits(result.outputs[slot].dtype) != 0) continue;
    throw base::Error(AICF_ERROR,
                      op.name() + ": its `infer` did not describe " + op.outputs()[slot]->name);
  }
  result.flops = raw.flops;
  result.bytes = raw.bytes;
  return result;
}

Inference infer(const RequestView& request) {
  const Op& op = request.op();
  static constexpr int64_t kNoLengths = 0;
  std::vector<TensorDesc> tensors(op.inputs().size());
  std::vector<const TensorDesc*> inputs(op.inputs().size());
  for (size_t slot = 0; slot < inputs.size(); ++slot) {
    if (request.tensors()[slot] == nullptr) continue;
    TensorDesc& tensor = tensors[slot] = *request.tensors()[slot];
    check_dtype_and_shape(op, op.inputs()[slot]->name, tensor, AICF_UNKNOWN_LENGTH);
    if (tensor.ndim == 0) tensor.shape = tensor.stride = &kNoLengths;
    inputs[slot] = &tensor;
  }
  const formats::Attributes attributes = attributes_of(request);
  std::array<char, 1024> message;
  AicfCall call{};
  call.struct_size = AICF_CALL_SIZE;
  call.num_inputs = static_cast<uint32_t>(inputs.size());
  call.inputs = inputs.data();
  call.attr = attributes.data();
  call.device = &Device::cpu().info();
  call.message = message.data();
  call.message_size = message.size();
  call.op = &op.descriptor();
  return infer(op, call);
}

formats::Attributes attributes_of(const RequestView& request) {
  formats::Attributes attributes(request.op().descriptor());
  for (const Op::Attribute& field : request.op().attributes()) {
    auto* to = static_cast<std::byte*>(attributes.data()) + field.offset;
    const std::byte* value = request.value_of(field);
    std::memset(to, 0, field.size);
    std::memcpy(to, value, field.used_size(value));
  }
  return attributes;
}

void check_dtype_and_shape(const Op& op, const char* name, const TensorDesc& tensor,
                           int64_t shortest) {
  if (base::dtype_bits(tensor.dtype) == 0) {
    refuse(op, name + (" has the unknown dtype " + std::to_string(tensor.dtype)));
  }
  for (const int64_t length : base::shape_of(tensor)) {
    if (length >= shortest) continue;
    refuse(op, name + (" has a negative length: " +
                       describe_tensor(tensor.dtype, base::shape_of(tensor))));
  }
}

uint64_t packed_size(const Op& op, size_t slot, const TensorDesc& tensor) {
  const AicfFormatDesc* format = formats::find_format(op.descriptor(), slot, tensor.format);
  for (const AicfFormatDesc* other :
       std::span(op.descriptor().formats, op.descriptor().num_formats)) {
    if (format != nullptr || other->id != tensor.format) continue;
    refuse(op, std::string(op.operand(slot).name) + " cannot be in the format " + other->name +
                   ", which is for " + op.operand(other->input).name);
  }
  if (format == nullptr || base::element_count(tensor) == 0) return 0;
  const uint64_t size = format->size(format->user_data, &tensor);
  if (size != 0 && size < uint64_t{1} << 56) return size;
  refuse(op, std::string(op.operand(slot).name) + " is " +
                 describe_tensor(tensor.dtype, base::shape_of(tensor)) +
                 ", which cannot be in the format " + format->name);
}

std::string describe_tensor(AicfDtype dtype, std::span<const int64_t> shape) {
  std::string text = std::string(base::dtype_name(dtype)) + "[";
  for (size_t i = 0; i < shape.size(); ++i) {
    if (i != 0) text += ',';
    text += std::to_string(shape[i]);
  }
  return text + "]";
}

}  // namespace aicf::core
