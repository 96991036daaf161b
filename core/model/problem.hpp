// A valid use of an op on a device, without its data.
#pragma once

#include <aicf/aicf.h>

#include <array>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "core/model/device.hpp"
#include "core/model/op.hpp"
#include "formats/problem_spec.hpp"

namespace aicf::core {

class StatedValues;

class Problem {
 public:
  /// Validates the operands and attributes, and makes each output that `bound` leaves out dense.
  /// Throws INVALID_ARGUMENT with the op and the shapes. Registry::problem takes a ProblemSpec.
  Problem(std::shared_ptr<const Op> op, formats::BoundProblem bound, const Device& device);

  /// The problem of a live request, on the device of its tensors. It reads no data.
  static Problem of(std::shared_ptr<const Op> op, const AicfRequest& request);

  [[nodiscard]] const Op& op() const { return *op_; }
  [[nodiscard]] const std::shared_ptr<const Op>& shared_op() const { return op_; }
  [[nodiscard]] const Device& device() const { return *device_; }

  /// Every output is present. One that is the very same view as an input has `same_as`.
  [[nodiscard]] const formats::BoundProblem& bound() const { return bound_; }
  [[nodiscard]] std::span<const std::optional<formats::TensorSpec>> inputs() const {
    return bound_.inputs;
  }
  [[nodiscard]] std::span<const std::optional<formats::TensorSpec>> outputs() const {
    return bound_.outputs;
  }
  /// By a slot that counts the inputs and then the outputs.
  [[nodiscard]] const std::optional<formats::TensorSpec>& operand(size_t slot) const {
    return slot < inputs().size() ? inputs()[slot] : outputs()[slot - inputs().size()];
  }
  /// The slot whose memory an operand uses: its own, or that of the input that it is the same as.
  [[nodiscard]] size_t memory_of(size_t slot) const;
  [[nodiscard]] const void* attr() const { return bound_.attributes.data(); }
  [[nodiscard]] uint64_t aliased_inputs() const { return aliased_inputs_; }

  /// By input: a tensor in host memory where its values are stated, or else null. It may be empty.
  [[nodiscard]] std::span<const TensorDesc* const> stated_inputs() const;

  /// One value for each of op().sizes().
  [[nodiscard]] std::span<const int64_t> sizes() const { return sizes_; }
  [[nodiscard]] double flops() const { return flops_; }
  [[nodiscard]] double bytes() const { return bytes_; }
  /// The seconds after which a launch has hung: `timeout`, and the work at 0.1 GFLOP/s or 10 MB/s.
  [[nodiscard]] double time_limit(double timeout) const {
    return timeout + flops_ / 1e8 + bytes_ / 1e7;
  }
  /// No operand that is written has elements, so no variant may be given it.
  [[nodiscard]] bool is_empty() const { return empty_; }

  /// Equal for equal problems in every process, whatever the device and the stated values. It is
  /// one line of text.
  [[nodiscard]] std::string key() const;
  /// The key without the sizes, with only the order of the strides, and alignments up to 16.
  [[nodiscard]] std::string class_key() const;
  /// The class whose tuning results serve it where its own has none. On the CPU, which hardly
  /// notices where a mapped file's weights start, that is the aligned one. A GPU has none: "".
  [[nodiscard]] std::string stand_in_class_key() const;

  [[nodiscard]] formats::ProblemSpec spec() const;
  /// For messages: "gemm(bf16[64,128], bf16[128,32]@1,128)". Typed in, it selects the same variant.
  [[nodiscard]] std::string describe() const;

 private:
  void infer_outputs();
  void count_cost();
  void check_writes();
  void find_aliases();

  std::shared_ptr<const Op> op_;
  formats::BoundProblem bound_;
  const Device* device_;
  uint64_t aliased_inputs_ = 0;
  std::shared_ptr<const StatedValues> stated_;
  std::vector<int64_t> sizes_;
  double flops_ = 0;
  double bytes_ = 0;
  bool empty_ = true;
};

/// An AicfCall of a problem, with all that it points to. The problem must outlive it. Data
/// pointers, state, workspace and stream start null, and anything in it may be changed.
class CallFrame {
 public:
  explicit CallFrame(const Problem& problem);
  CallFrame(const Op& op, const formats::BoundProblem& bound, const Device& device);
  CallFrame(const CallFrame&) = delete;
  CallFrame& operator=(const CallFrame&) = delete;

  [[nodiscard]] AicfCall& call() { return call_; }
  [[nodiscard]] const AicfCall& call() const { return call_; }
  /// Setting `data` leaves `alignment` as the problem has it.
  [[nodiscard]] TensorDesc& input(size_t slot) { return tensors_[slot]; }
  [[nodiscard]] TensorDesc& operand(size_t slot) { return tensors_[slot]; }
  [[nodiscard]] TensorDesc& output(size_t slot) { return tensors_[call_.num_inputs + slot]; }

  /// The same tensors, attributes and stream as a request for Context::run.
  [[nodiscard]] AicfRequest request() const;

  /// What a variant last wrote to call().message, which is then cleared.
  std::string take_message();

 private:
  const Op* op_;
  std::vector<TensorDesc> tensors_;
  std::vector<const TensorDesc*> pointers_;
  std::array<char, 1024> message_;
  AicfCall call_;
};

}  // namespace aicf::core
