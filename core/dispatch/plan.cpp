#include "core/dispatch/plan.hpp"

#include <array>
#include <cstring>

namespace aicf::core {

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

void Plan::fill_attributes(const RequestView& request, std::byte* attr) const {
  const Op& op = problem_.op();
  std::memcpy(attr, problem_.attr(), op.default_attr().size());
  for (const Op::Attribute& field : op.attributes()) {
    if (field.read_at_launch) std::memcpy(attr + field.offset, request.value_of(field), field.size);
  }
}

// The variant sees the very shapes, strides and alignments that it was prepared for.
void Plan::launch(const RequestView& request, void* workspace, uint64_t workspace_size) const {
  std::array<TensorDesc, kMaxOperands> tensors;
  std::array<const TensorDesc*, kMaxOperands> pointers;
  const auto given = request.tensors();
  for (size_t slot = 0; slot < given.size(); ++slot) {
    pointers[slot] = nullptr;
    if (given[slot] == nullptr) continue;
    tensors[slot] = tensors_[slot];
    tensors[slot].data = given[slot]->data;
    pointers[slot] = &tensors[slot];
  }

  std::array<char, 512> message;
  AicfCall call = call_;
  call.inputs = pointers.data();
  call.outputs = pointers.data() + call.num_inputs;
  call.workspace = workspace;
  call.workspace_size = workspace_size;
  call.stream = request.stream();
  call.message = message.data();
  call.message_size = message.size();

  SmallBuffer<uint64_t, 64> attr(reads_attributes_ ? problem_.op().default_attr().size() / 8 + 1
                                                   : 0);
  if (reads_attributes_) {
    fill_attributes(request, reinterpret_cast<std::byte*>(attr.data()));
    call.attr = attr.data();
  }
  prepared_->launch(call);
}

}  // namespace aicf::core
