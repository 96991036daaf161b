// Failures as exceptions, and the barrier that keeps them from crossing the ABI.
#pragma once

#include <aicf/abi.h>

#include <stdexcept>
#include <string>
#include <string_view>

namespace aicf::base {

/// Thrown to return a particular status. Any other exception becomes AICF_ERROR.
class Error : public std::runtime_error {
 public:
  Error(Status status, const std::string& message) : std::runtime_error(message), status_(status) {}
  [[nodiscard]] Status status() const { return status_; }

 private:
  Status status_;
};

/// What is thrown to refuse a call that is wrong.
inline Error invalid(const std::string& message) { return {AICF_INVALID_ARGUMENT, message}; }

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

}  // namespace aicf::base
