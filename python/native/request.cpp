#include "python/native/request.hpp"

namespace aicf::python {

Request::Request(Runtime& runtime, RawArguments raw)
    : context_(runtime.context()),
      arguments_(runtime, raw),
      arrays_(op().operand_count(), &memory_),
      tensors_(op().operand_count(), &memory_),
      request_{.struct_size = AICF_REQUEST_SIZE,
               .op = op().name.c_str(),
               .inputs = tensors_.data(),
               .outputs = tensors_.data() + op().inputs.size(),
               .num_inputs = static_cast<uint32_t>(op().inputs.size()),
               .num_outputs = static_cast<uint32_t>(op().outputs.size()),
               .attr = arguments_.attr(),
               .stream = nullptr,
               .variant = arguments_.variant(),
               .constant_inputs = arguments_.constant_inputs()} {}

std::vector<InferredOutput> Request::infer() const {
  std::vector<InferredOutput> outputs =
      context_->infer(request_.op, std::span(request_.inputs, request_.num_inputs), request_.attr);
  if (outputs.size() != op().outputs.size()) {
    raise(PyExc_RuntimeError, op().name + " was redefined during the call");
  }
  return outputs;
}

}  // namespace aicf::python
