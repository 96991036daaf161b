#include "core/dispatch/ready_call.hpp"

#include <algorithm>
#include <utility>

namespace aicf::core {

ReadyCall::ReadyCall(const DispatchPlan& plan)
    : plan_(&plan),
      op_name_(plan.problem().op().name()),
      hazards_(plan.memory_check().hazards()),
      forced_(plan.was_forced()),
      counts_(plan.counters(), plan.variant_id()),
      attributes_(plan.problem().bound().attributes) {
  const Problem& problem = plan.problem();
  const Op& op = problem.op();
  has_default_attributes_ = std::ranges::all_of(op.attributes(), [&](const Op::Attribute& field) {
    return op.is_default(field, problem.attr());
  });

  CallFrame frame(problem);
  size_t total_rank = 0;
  tensors_.reserve(op.operand_count());
  for (size_t slot = 0; slot < op.operand_count(); ++slot) {
    total_rank += static_cast<size_t>(tensors_.emplace_back(frame.operand(slot)).ndim);
  }
  dimensions_.resize(2 * total_rank + 1);  // never empty, since a shape is never null
  pointers_.reserve(tensors_.size());
  int64_t* next = dimensions_.data();
  for (TensorDesc& tensor : tensors_) {
    tensor.shape = std::exchange(next, std::copy_n(tensor.shape, tensor.ndim, next));
    tensor.stride = std::exchange(next, std::copy_n(tensor.stride, tensor.ndim, next));
    pointers_.push_back(tensor.struct_size != 0 ? &tensor : nullptr);
  }

  call_ = frame.call();
  call_.flags = plan.call_flags();
  call_.inputs = pointers_.data();
  call_.outputs = pointers_.data() + call_.num_inputs;
  call_.attr = attributes_.data();
  call_.workspace_size = plan.workspace_size();
  call_.message = message_.data();
  call_.message_size = message_.size();

  for (size_t slot = 0; slot < op.inputs().size(); ++slot) {
    if (op.inputs()[slot]->role == AICF_ROLE_IN) only_read_ |= uint64_t{1} << slot;
  }
  only_read_ &= ~problem.aliased_inputs();

  const Prepared* prepared = plan.prepared();
  if (prepared == nullptr) return;
  call_.state = prepared->state();
  call_.tactic = prepared->variant().tactic();
  launcher_ = prepared->variant().launcher();
  if (!plan.is_recorded()) generation_ = platform::generation();
  if (!plan.device().is_gpu()) return;
  driver_ = &platform::cuda::driver();
  context_id_ = prepared->context_id();
}

ReadyCall& ReadyCall::on(const Device& partition,
                         const std::function<SharedPlan(Problem)>& make_plan) {
  auto found = std::ranges::find(on_partitions_, &partition, &OnPartition::partition);
  if (found == on_partitions_.end()) {
    SharedPlan plan =
        make_plan({plan_->problem().shared_op(), plan_->problem().bound(), partition});
    auto call = plan != nullptr ? std::make_unique<ReadyCall>(*plan) : nullptr;
    found = on_partitions_.insert(found, {&partition, std::move(plan), std::move(call)});
  }
  if (found->call == nullptr) return *this;
  ReadyCall& call = *found->call;
  for (size_t slot = 0; slot < tensors_.size(); ++slot) {
    call.tensors_[slot].data = tensors_[slot].data;
  }
  call.call_.constant_inputs = call_.constant_inputs;
  call.take_run_time_attributes(attributes_.data());
  return call;
}

void ReadyCall::take(const RequestView& request) {
  plan_->memory_check()(request);
  for (size_t slot = 0; slot < tensors_.size(); ++slot) {
    if (const TensorDesc* given = request.tensors()[slot]) tensors_[slot].data = given->data;
  }
  call_.constant_inputs = request.constant_inputs() & only_read_;
  take_run_time_attributes(request.attr());
}

bool ReadyCall::try_take_attributes(const void* attr) {
  if (call_.attr == nullptr || struct_size_of(attr) != struct_size_of(call_.attr)) return false;
  if (std::memcmp(attr, call_.attr, struct_size_of(attr)) == 0) return true;  // as in the last call

  const Op& op = plan_->problem().op();
  const auto* given = static_cast<const std::byte*>(attr);
  const auto* planned = static_cast<const std::byte*>(plan_->problem().attr());
  for (const Op::Attribute& field : op.attributes()) {
    if (field.equal(given + field.offset, planned + field.offset)) continue;
    if (!field.read_at_launch || op.is_default(field, given) || op.is_default(field, planned)) {
      return false;
    }
  }
  take_run_time_attributes(attr);
  return true;
}

void ReadyCall::take_run_time_attributes(const void* attr) {
  const Op& op = plan_->problem().op();
  for (const Op::Attribute& field : op.attributes()) {
    if (!field.read_at_launch) continue;
    std::memcpy(static_cast<std::byte*>(attributes_.data()) + field.offset,
                op.value_of(field, attr), field.size);
  }
}

}  // namespace aicf::core
