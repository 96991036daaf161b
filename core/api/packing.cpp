// The functions of <aicf/aicf.h> for pre-packed inputs.
#include <aicf/base/shape.hpp>
#include <aicf/base/text.hpp>

#include "core/api/barrier.hpp"
#include "core/model/inference.hpp"
#include "core/model/overlap.hpp"
#include "formats/op_facts.hpp"

namespace aicf::core {
namespace {

struct Packing {
  std::shared_ptr<const Op> op;  // keeps the format's functions loaded
  const AicfFormatDesc* format = nullptr;
  uint64_t size = 0;
};

void check_tensor(const Op& op, const char* name, const TensorDesc* tensor) {
  if (required(tensor, name).struct_size < AICF_TENSOR_DESC_SIZE || tensor->ndim < 0 ||
      (tensor->ndim > 0 && (tensor->shape == nullptr || tensor->stride == nullptr))) {
    refuse(op, base::cat(name, " is no valid AicfTensorDesc"));
  }
  check_dtype_and_shape(op, name, *tensor);
  if (!extent_of(*tensor)) refuse(op, base::cat("the size of ", name, " overflows"));
}

Packing packing_of(AicfContext* context, const char* op_name, const char* input,
                   const TensorDesc* packed) {
  Packing packing{context_of(context).registry()->op(&required(op_name, "the op's name"))};
  const Op& op = *packing.op;
  std::vector<std::string> names;
  for (const AicfOperandDesc* operand : op.inputs()) names.emplace_back(operand->name);
  const size_t slot =
      base::choose(&required(input, "the input's name"), names, "input of " + op.name());
  check_tensor(op, "the packed tensor", packed);
  packing.format = formats::find_format(op.descriptor(), slot, packed->format);
  if (packing.format == nullptr) refuse(op, base::cat(input, " has no format ", packed->format));
  packing.size = packed_size(op, slot, *packed);
  return packing;
}

}  // namespace
}  // namespace aicf::core

AicfStatus AICF_CALL aicf_packed_size(AicfContext* context, const char* op, const char* input,
                                      const AicfTensorDesc* packed, uint64_t* size) {
  using namespace aicf::core;
  return status_of([&] {
    required(size, "the place for the size") = packing_of(context, op, input, packed).size;
  });
}

AicfStatus AICF_CALL aicf_pack(AicfContext* context, const char* op, const char* input,
                               const AicfTensorDesc* from, const AicfTensorDesc* to) {
  using namespace aicf;
  using namespace aicf::core;
  return status_of([&] {
    const bool packs = required(to, "the destination").format != AICF_FORMAT_STRIDED;
    const TensorDesc* packed = packs ? to : from;
    const TensorDesc* strided = packs ? from : to;
    const Packing packing = packing_of(context, op, input, packed);
    check_tensor(*packing.op, "the strided tensor", strided);
    if (strided->format != AICF_FORMAT_STRIDED || from->dtype != to->dtype ||
        !std::ranges::equal(base::shape_of(*from), base::shape_of(*to))) {
      refuse(*packing.op,
             base::cat("one of ", base::tensor_text(*from), " and ", base::tensor_text(*to),
                       " must be strided, and they must have one dtype and shape"));
    }
    if (from->device.kind != AICF_DEVICE_CPU || to->device.kind != AICF_DEVICE_CPU) {
      refuse(*packing.op, "packing and unpacking work in host memory");
    }
    if (packing.size == 0) return;
    required(static_cast<char*>(from->data), "the source's data");
    required(static_cast<char*>(to->data), "the destination's data");
    if (overlaps_itself(*to) || overlap(ByteView(*packed, packing.size).get(), *strided)) {
      refuse(*packing.op, "the destination overlaps itself or the source");
    }
    const AicfFormatDesc& format = *packing.format;
    packs ? format.pack(format.user_data, strided, packed->data)
          : format.unpack(format.user_data, strided, packed->data);
  });
}
