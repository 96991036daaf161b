// The problems of the calls that Python makes.
#pragma once

#include "core/api/context.hpp"
#include "python/native/runtime.hpp"

namespace aicf::python {

inline const core::Context& core_of(const Context& context) {
  return static_cast<const core::Context&>(*context.handle());
}

inline core::Problem problem_of_request(const Context& context, const AicfRequest& request) {
  return core::Problem::of(core_of(context).registry()->op(request.op), request);
}

/// Returns a number for `stop_recording`, which gives the problems as text. Both need the GIL.
uint64_t start_recording();
nb::list stop_recording(uint64_t number);

}  // namespace aicf::python
