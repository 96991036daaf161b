// A call as C++ code sees it, and the barrier that keeps exceptions from crossing the ABI.
#pragma once

#include <aicf/abi.h>

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>
#include <string_view>

namespace aicf::sdk {

/// Thrown to return a particular status. Any other exception becomes AICF_ERROR.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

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
  [[nodiscard]] const AicfCall& raw() const { return *call_; }

 private:
  const AicfCall* call_;
};

inline void write_message(char* buffer, uint64_t size, std::string_view text) noexcept {
  if (size != 0) buffer[text.copy(buffer, size - 1)] = '\0';
}

/// Runs `body`, and turns whatever it throws into a status and a message.
template <class Body>
Status guarded(char* message, uint64_t message_size, Body&& body) noexcept {
  try {
    body();
    return AICF_OK;
  } catch (const Error& error) {
    write_message(message, message_size, error.what());
    return error.status();
  } catch (const std::exception& error) {
    write_message(message, message_size, error.what());
  } catch (...) {
    write_message(message, message_size, "an exception of unknown type was thrown");
  }
  return AICF_ERROR;
}

}  // namespace aicf::sdk
