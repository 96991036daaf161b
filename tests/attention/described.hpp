// An attention call on a described H100.
#pragma once

#include <array>

#include "ops/problem.hpp"

namespace aicf::test {

class DescribedAttention {
 public:
  explicit DescribedAttention(const std::string& operands)
      : problem_("attention " + operands), tensors_(problem_.tensors()) {
    for (const TensorDesc& tensor : tensors_) {
      pointers_.push_back(tensor.dtype != AICF_DTYPE_NONE ? &tensor : nullptr);
    }
    device.compute_capability = 90;
    device.sm_count = 132;
    device.l2_size = 50 << 20;
    call_.num_inputs = static_cast<uint32_t>(pointers_.size() - 1);
    call_.num_outputs = 1;
    call_.inputs = pointers_.data();
    call_.outputs = &pointers_.back();
    call_.attr = problem_.attr();
    call_.device = &device;
  }
  DescribedAttention(const DescribedAttention&) = delete;
  DescribedAttention& operator=(const DescribedAttention&) = delete;

  [[nodiscard]] sdk::Call call() const { return sdk::Call(call_); }
  Problem& problem() { return problem_; }

  /// Changes a dense problem's sizes without needing memory for them.
  DescribedAttention& resize(int64_t batch, int64_t queries, int64_t keys) {
    for (const size_t index : {size_t{0}, size_t{1}, size_t{2}, tensors_.size() - 1}) {
      TensorDesc& tensor = tensors_[index];
      const bool is_cache = index == 1 || index == 2;
      shapes_[std::min<size_t>(index, 3)] = {batch, tensor.shape[1], is_cache ? keys : queries,
                                             tensor.shape[3]};
      tensor.shape = shapes_[std::min<size_t>(index, 3)].data();
    }
    return *this;
  }

  AicfDeviceInfo device{};

 private:
  Problem problem_;
  std::vector<TensorDesc> tensors_;
  std::vector<const TensorDesc*> pointers_;
  std::array<std::array<int64_t, 4>, 4> shapes_{};
  AicfCall call_{};
};

}  // namespace aicf::test
