#include "core/dispatch/plan.hpp"

#include <array>
#include <cstring>

namespace aicf::core {
namespace {

bool is_present(const TensorDesc& planned) { return planned.struct_size != 0; }

bool is_like(const TensorDesc& given, const TensorDesc& planned) {
  if (!is_present(planned) || given.struct_size < AICF_TENSOR_DESC_SIZE ||
      given.dtype != planned.dtype || given.ndim != planned.ndim ||
      given.format != planned.format || given.device.kind != planned.device.kind ||
      given.device.index != planned.device.index || given.data == nullptr ||
      given.shape == nullptr || given.stride == nullptr ||
      alignment_of(given.data) != planned.alignment) {
    return false;
  }
  for (int i = 0; i < planned.ndim; ++i) {
    if (given.shape[i] != planned.shape[i]) return false;
    if (given.stride[i] != planned.stride[i] && planned.shape[i] != 1) return false;
  }
  return true;
}

}  // namespace

Plan::Plan(const CallKey& key, Problem problem, MemoryCheck check, Selection selection,
           std::shared_ptr<Recorder::Tally> tally)
    : key_(key.words().begin(), key.words().end()),
      hash_(key.hash()),
      check_memory_(std::move(check)),
      prepared_(std::move(selection.prepared)),
      tally_(std::move(tally)),
      forced_(selection.rule == Rule::kForced),
      problem_(std::move(problem)) {
  const Op& op = problem_.op();
  CallFrame frame(problem_);
  call_ = frame.call();  // `launch` replaces what points into the frame
  call_.flags = selection.call_flags;
  tensors_.reserve(op.operand_count());
  for (size_t slot = 0; slot < op.inputs().size(); ++slot) tensors_.push_back(frame.input(slot));
  for (size_t slot = 0; slot < op.outputs().size(); ++slot) tensors_.push_back(frame.output(slot));
  for (const Op::Attribute& field : op.attributes()) {
    if (field.read_at_launch && !op.is_default(field, problem_.attr())) reads_attributes_ = true;
  }
}

bool Plan::recognises(const AicfRequest& request, Addresses& addresses) const {
  const uint32_t input_count = call_.num_inputs;
  if (request.num_inputs > input_count || request.num_outputs != call_.num_outputs ||
      request.inputs == nullptr || (request.outputs == nullptr && request.num_outputs != 0) ||
      !problem_.op().is_named(request.op)) {
    return false;
  }
  uint32_t slot = 0;
  for (const TensorDesc& planned : tensors_) {
    const TensorDesc* given = slot < request.num_inputs ? request.inputs[slot]
                              : slot < input_count      ? nullptr
                                                        : request.outputs[slot - input_count];
    if (given != nullptr ? !is_like(*given, planned) : is_present(planned)) return false;
    addresses[slot++] = given != nullptr ? given->data : nullptr;
  }
  return check_memory_.plainly_passes(addresses) && recognises_attributes(request.attr);
}

bool Plan::recognises_attributes(const void* attr) const {
  if (problem_.attr() == nullptr) return attr == nullptr;
  const Op& op = problem_.op();
  const std::byte* defaults = op.default_attr().data();
  const auto* given = attr != nullptr ? static_cast<const std::byte*>(attr) : defaults;
  const auto* planned = static_cast<const std::byte*>(problem_.attr());
  if (struct_size_of(given) != op.default_attr().size()) return false;
  for (const Op::Attribute& field : op.attributes()) {
    const uint32_t at = field.offset;
    if (field.equal(given + at, planned + at)) continue;
    if (!field.read_at_launch || field.equal(given + at, defaults + at) ||
        field.equal(planned + at, defaults + at)) {
      return false;
    }
  }
  return true;
}

void Plan::admit(const RequestView& request, Addresses& addresses) const {
  check_memory_(request);
  size_t slot = 0;
  for (const TensorDesc* tensor : request.tensors()) {
    addresses[slot++] = tensor != nullptr ? tensor->data : nullptr;
  }
}

void Plan::fill_attributes(const void* given, std::byte* attr) const {
  const Op& op = problem_.op();
  std::memcpy(attr, problem_.attr(), op.default_attr().size());
  for (const Op::Attribute& field : op.attributes()) {
    if (field.read_at_launch)
      std::memcpy(attr + field.offset, op.value_of(field, given), field.size);
  }
}

// The variant sees the very shapes, strides and alignments that it was prepared for.
void Plan::launch(const AicfRequest& request, const Addresses& addresses, void* workspace,
                  uint64_t workspace_size) const {
  std::array<TensorDesc, kMaxOperands> tensors;
  std::array<const TensorDesc*, kMaxOperands> pointers;
  size_t slot = 0;
  for (const TensorDesc& planned : tensors_) {
    tensors[slot] = planned;
    tensors[slot].data = addresses[slot];
    pointers[slot] = is_present(planned) ? &tensors[slot] : nullptr;
    ++slot;
  }

  std::array<char, 512> message;
  AicfCall call = call_;
  call.inputs = pointers.data();
  call.outputs = pointers.data() + call.num_inputs;
  call.workspace = workspace;
  call.workspace_size = workspace_size;
  call.stream = request.stream;
  call.message = message.data();
  call.message_size = message.size();

  SmallBuffer<uint64_t, 64> attr(reads_attributes_ ? problem_.op().default_attr().size() / 8 + 1
                                                   : 0);
  if (reads_attributes_) {
    fill_attributes(request.attr, reinterpret_cast<std::byte*>(attr.data()));
    call.attr = attr.data();
  }
  if (tally_) tally_->count_call();
  prepared_->launch(call);
}

}  // namespace aicf::core
