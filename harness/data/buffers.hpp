// The buffers that a problem needs, and calls whose tensors lie in them.
#pragma once

#include <aicf/abi.h>

#include <algorithm>
#include <array>
#include <optional>
#include <span>
#include <vector>

#include "core/model/op.hpp"
#include "harness/data/placement.hpp"

namespace aicf::harness {

/// The memory of one operand, or of several that are the very same view.
struct Buffer {
  const AicfOperandDesc* operand;  ///< the first that lies in it
  TensorDesc tensor;               ///< without data
  Placement placement;
  std::optional<uint32_t> input{};   ///< its slot in call.inputs, if it holds data before a launch
  std::optional<uint32_t> result{};  ///< the index in the op's operands of what is written to it
  const AicfFormatDesc* format = nullptr;  ///< if it is pre-packed in one that the op describes

  [[nodiscard]] bool on_host() const { return (operand->flags & AICF_OPERAND_HOST) != 0; }
};

/// Refers to the op and to the call's tensors and attributes, which must outlive it.
class Buffers {
 public:
  /// `guard` bytes stay free on both sides of every tensor.
  Buffers(const core::Op& definition, const AicfCall& problem, size_t guard);

  [[nodiscard]] const AicfOpDesc& op() const { return definition_->descriptor(); }
  [[nodiscard]] const core::Op& definition() const { return *definition_; }
  [[nodiscard]] const AicfCall& problem() const { return problem_; }
  [[nodiscard]] std::span<const Buffer> buffers() const { return buffers_; }
  /// For each input and then each output, its buffer. Empty where an input is absent.
  [[nodiscard]] std::span<const std::optional<size_t>> slots() const { return slots_; }

 private:
  size_t place(const AicfOperandDesc& operand, const TensorDesc& tensor, bool shared, size_t guard);

  const core::Op* definition_;
  AicfCall problem_;
  std::vector<Buffer> buffers_;
  std::vector<std::optional<size_t>> slots_;
  std::vector<size_t> shared_;  // the buffers of aliased inputs
};

/// A layout's tensors at particular addresses.
class Binding {
 public:
  /// `bases` has the start of each buffer. A null one gives a tensor without data.
  Binding(const Buffers& layout, std::span<std::byte* const> bases);
  Binding(Binding&&) = default;  // a move keeps the vectors' elements where the call points
  Binding& operator=(Binding&&) = default;

  /// The problem with these tensors. State, workspace, stream and message are the caller's to set.
  [[nodiscard]] const AicfCall& call() const { return call_; }
  [[nodiscard]] std::span<const TensorDesc* const> inputs() const {
    return {call_.inputs, call_.num_inputs};
  }
  [[nodiscard]] std::span<const TensorDesc* const> outputs() const {
    return {call_.outputs, call_.num_outputs};
  }

  /// Puts another tensor in the place of an input that is present.
  void replace(size_t input, const TensorDesc& tensor) { tensors_[input] = tensor; }

  /// As an op's `reference` and `fill` want it: all in host memory, and outputs without data.
  static Binding for_op(const Buffers& layout, std::span<std::byte* const> bases);

 private:
  std::vector<TensorDesc> tensors_;
  std::vector<const TensorDesc*> pointers_;
  AicfCall call_;
};

/// Where a plugin's function says why it failed.
class Message {
 public:
  /// Returns `call`, writing here.
  AicfCall attach(AicfCall call) {
    text_[0] = '\0';
    call.message = text_.data();
    call.message_size = text_.size();
    return call;
  }
  [[nodiscard]] std::string str() const { return {text_.begin(), std::ranges::find(text_, '\0')}; }

 private:
  std::array<char, 512> text_{};
};

}  // namespace aicf::harness
