// The edge of the C API: it checks the caller's pointers, and turns exceptions into statuses.
#pragma once

#include <aicf/aicf.h>

#include <aicf/base/error.hpp>

#include "core/api/context.hpp"

namespace aicf::core {

/// Sets what aicf_last_error gives on this thread, and returns the status.
Status fail(Status status, const char* message) noexcept;

[[noreturn]] void refuse_null(const char* name);

/// Throws unless a struct has at least `least` bytes, and only zeros past the `known` ones.
void check_size(const void* sized, uint32_t least, uint32_t known, const char* type);

template <class Body>
Status status_of(Body&& body) noexcept {
  try {
    body();
    return AICF_OK;
  } catch (const base::Error& error) {
    return fail(error.status(), error.what());
  } catch (const std::exception& error) {
    return fail(AICF_ERROR, error.what());
  } catch (...) {
    return fail(AICF_ERROR, "an exception of unknown type was thrown");
  }
}

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) refuse_null(name);
  return *pointer;
}

inline const Context& context_of(AicfContext* context) {
  return static_cast<const Context&>(required(context, "the context"));
}

inline const AicfRequest& checked(const AicfRequest* request) {
  constexpr uint32_t kShortest = AICF_SIZE_THROUGH(AicfRequest, variant);
  const uint32_t size = required(request, "the request").struct_size;
  if (size != AICF_REQUEST_SIZE && size != kShortest) {
    check_size(request, kShortest, AICF_REQUEST_SIZE, "AicfRequest");
  }
  required(request->op, "the request's op");
  return *request;
}

}  // namespace aicf::core
