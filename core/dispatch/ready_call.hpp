// A plan's AicfCall, made in advance for one thread at a time.
//
// A kernel launch runs so much of the driver that it pushes our code and data out of the
// processor's nearest caches. So the cost of a cached call is the number of cache lines that it
// touches, and all that it needs is gathered here.
#pragma once

#include <aicf/aicf.h>

#include <array>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "core/dispatch/plan_table.hpp"
#include "core/model/launcher.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/process.hpp"

namespace aicf::core {

/// The variant sees the very shapes, strides and alignments that it was prepared for. Only the
/// addresses, the run-time attributes, the stream and the workspace change.
class alignas(64) ReadyCall {
 public:
  /// The plan must outlive it.
  explicit ReadyCall(const DispatchPlan& plan);
  ReadyCall(const ReadyCall&) = delete;
  ReadyCall& operator=(const ReadyCall&) = delete;

  [[nodiscard]] const DispatchPlan& plan() const { return *plan_; }
  [[nodiscard]] std::string_view variant_id() const { return launcher_.id(); }

  /// Whether the plan was made for a request that forced this variant, or for null, none.
  [[nodiscard]] bool was_made_for(const char* variant) const {
    return variant == nullptr ? !forced_ : forced_ && variant_id() == variant;
  }

  /// Takes up a request, which may be malformed, if it is plainly a valid call of the plan's
  /// problem. This is a shortcut past keys, and it says no in unusual cases.
  [[nodiscard, gnu::always_inline]] bool try_take(const AicfRequest& request) {
    call_.constant_inputs = constant_inputs_of(request) & only_read_;
    return is_op(request.op) && try_take_tensors(request) && lie_well() &&
           (request.attr == nullptr ? has_default_attributes_ : try_take_attributes(request.attr));
  }

  /// Takes up any request that has the plan's key. Throws INVALID_ARGUMENT for bad addresses.
  void take(const RequestView& request);

  /// Whether it may be launched on this stream with no more ado: the context that it was prepared
  /// in is current and is the stream's, the stream is not capturing, and no call is being recorded.
  [[nodiscard]] bool is_clear_to_launch(Stream stream) const {
    if (generation_ != platform::generation()) return false;
    if (driver_ == nullptr) return true;
    unsigned long long current = 0;
    if (driver_->get_context_id(nullptr, &current) != platform::cuda::kSuccess ||
        current != context_id_) {
      return false;
    }
    if (stream == nullptr) return true;
    platform::cuda::Handle green = nullptr;
    int capturing = 0;
    driver_->stream_get_green_context(stream, &green);
    return green == nullptr &&
           driver_->stream_is_capturing(stream, &capturing) == platform::cuda::kSuccess &&
           capturing == 0;
  }

  /// The call that was last taken up, under a plan for a partition of its GPU. `make_plan` is
  /// called the first time. If it gives null, this call serves as it is.
  [[nodiscard]] ReadyCall& on(const Device& partition,
                              const std::function<SharedPlan(Problem)>& make_plan);

  /// Forgets its successor and its plans for partitions, which may be outdated.
  void start_afresh() {
    successor = nullptr;
    on_partitions_.clear();
  }

  [[nodiscard]] uint64_t workspace_size() const { return call_.workspace_size; }

  /// Launches what was last taken up, with the device current.
  void launch(Stream stream, void* workspace) {
    call_.stream = stream;
    call_.workspace = workspace;
    counts_.count_call();
    try {
      launcher_(call_);
    } catch (...) {
      counts_.count_failure();
      throw;
    }
  }

  /// For the thread cache: the call that came after this one last time.
  ReadyCall* successor = nullptr;

 private:
  struct OnPartition {
    const Device* partition;
    SharedPlan plan;
    std::unique_ptr<ReadyCall> call;
  };

  [[nodiscard]] bool is_op(const char* name) const {
    for (const char letter : op_name_) {
      if (letter != *name++) return false;
    }
    return *name == '\0';
  }

  static bool try_take_tensor(const TensorDesc* given, TensorDesc& planned) {
    if (given == nullptr || planned.struct_size == 0) [[unlikely]] {
      return given == nullptr && planned.struct_size == 0;
    }
    if (given->struct_size < AICF_TENSOR_DESC_SIZE || given->dtype != planned.dtype ||
        given->ndim != planned.ndim || given->format != planned.format ||
        given->device.kind != planned.device.kind || given->device.index != planned.device.index ||
        given->data == nullptr || given->shape == nullptr || given->stride == nullptr ||
        alignment_of(given->data) != planned.alignment) [[unlikely]] {
      return false;
    }
    for (int i = 0; i < planned.ndim; ++i) {
      if (given->shape[i] != planned.shape[i] ||
          (given->stride[i] != planned.stride[i] && planned.shape[i] != 1)) [[unlikely]] {
        return false;
      }
    }
    planned.data = given->data;
    return true;
  }

  [[nodiscard, gnu::always_inline]] bool try_take_tensors(const AicfRequest& request) {
    const size_t given_inputs = request.num_inputs;
    const size_t inputs = call_.num_inputs;
    if (given_inputs > inputs || request.num_outputs != call_.num_outputs ||
        request.inputs == nullptr || (request.outputs == nullptr && request.num_outputs != 0))
        [[unlikely]] {
      return false;
    }
    size_t slot = 0;
    for (TensorDesc& planned : tensors_) {
      const TensorDesc* given = slot < given_inputs ? request.inputs[slot]
                                : slot < inputs     ? nullptr
                                                    : request.outputs[slot - inputs];
      if (!try_take_tensor(given, planned)) [[unlikely]]
        return false;
      ++slot;
    }
    return true;
  }

  /// Whether the tensors alias as the problem has it, and otherwise lie well apart.
  [[nodiscard]] bool lie_well() const {
    for (const MemoryCheck::Hazard& hazard : hazards_) {
      if (hazard.is_met(tensors_[hazard.written].data, tensors_[hazard.other].data)) [[unlikely]] {
        return false;
      }
    }
    return true;
  }

  [[nodiscard]] bool try_take_attributes(const void* attr);
  void take_run_time_attributes(const void* attr);

  const DispatchPlan* plan_;
  std::string op_name_;
  std::vector<TensorDesc> tensors_;  // all zeros where an operand is absent
  std::vector<MemoryCheck::Hazard> hazards_;
  bool forced_;
  bool has_default_attributes_;
  uint32_t generation_ = 0;  // of the process in which it is ever clear to launch
  const platform::cuda::Driver* driver_ = nullptr;  // null on the CPU
  uint64_t context_id_ = 0;
  uint64_t only_read_ = 0;  // a bit for each input that the call itself does not write
  Counters::Share counts_;
  Launcher launcher_;
  AicfCall call_;
  std::array<char, 512> message_;

  std::vector<const TensorDesc*> pointers_;
  std::vector<int64_t> dimensions_;  // the tensors' shapes and strides, side by side
  formats::Attributes attributes_;
  std::vector<OnPartition> on_partitions_;
};

}  // namespace aicf::core
