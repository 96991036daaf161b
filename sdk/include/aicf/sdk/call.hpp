// A call as C++ code sees it.
#pragma once

#include <aicf/base/error.hpp>
#include <algorithm>
#include <cstring>

namespace aicf::sdk {

using base::Error;
using base::guarded;
using base::invalid;
using base::write_message;

/// Per-problem state that a variant's `prepare` makes. Derive from it.
struct Prepared {
  virtual ~Prepared() = default;
};

/// A view of an AicfCall, valid until the function that received it returns.
class Call {
 public:
  explicit Call(const AicfCall& call) : call_(&call) {}

  [[nodiscard]] const TensorDesc& input(uint32_t index) const { return *call_->inputs[index]; }
  /// Null when the operand is absent.
  [[nodiscard]] const TensorDesc* optional_input(uint32_t index) const {
    return index < call_->num_inputs ? call_->inputs[index] : nullptr;
  }
  [[nodiscard]] const TensorDesc& output(uint32_t index = 0) const {
    return *call_->outputs[index];
  }

  /// The attributes. Fields that an older host does not know keep their values from `defaults`.
  template <class Attr>
  [[nodiscard]] Attr attr(Attr defaults = {}) const {
    if (call_->attr == nullptr) return defaults;
    uint32_t known = 0;
    std::memcpy(&known, call_->attr, sizeof known);
    std::memcpy(&defaults, call_->attr, std::min<size_t>(known, sizeof defaults));
    return defaults;
  }

  template <class State>
  [[nodiscard]] const State& prepared() const {
    return static_cast<const State&>(*static_cast<const Prepared*>(call_->state));
  }

  [[nodiscard]] const AicfDeviceInfo& device() const { return *call_->device; }
  [[nodiscard]] void* workspace() const { return call_->workspace; }
  [[nodiscard]] Stream stream() const { return call_->stream; }
  [[nodiscard]] bool in_place() const { return call_->aliased_inputs != 0; }
  [[nodiscard]] bool any_batch() const { return (call_->flags & AICF_CALL_ANY_BATCH) != 0; }
  /// Whether the input may be loaded before the stream's earlier work has finished. For `launch`.
  [[nodiscard]] bool is_constant(uint32_t input) const {
    return AICF_HAS_FIELD(AicfCall, call_, constant_inputs) &&
           (call_->constant_inputs >> input & 1) != 0;
  }
  /// Which of the variant's launch configurations is meant, from 0.
  [[nodiscard]] uint32_t tactic() const {
    return AICF_HAS_FIELD(AicfCall, call_, tactic) ? call_->tactic : 0;
  }
  /// Null under a host of ABI 1.0.
  [[nodiscard]] const AicfOpDesc* op() const {
    return AICF_HAS_FIELD(AicfCall, call_, tactic) ? call_->op : nullptr;
  }
  [[nodiscard]] const AicfCall& raw() const { return *call_; }

 private:
  const AicfCall* call_;
};

}  // namespace aicf::sdk
