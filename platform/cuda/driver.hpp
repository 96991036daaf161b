// The CUDA driver, opened when it is first needed. Nothing here includes or links the toolkit.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <cstdint>
#include <string>

namespace aicf::platform::cuda {

using Result = int;    // CUresult
using Handle = void*;  // CUcontext, CUstream, CUevent, CUgraph, CUmodule and the like

constexpr Result kSuccess = 0;
constexpr Result kOutOfMemory = 2;
constexpr Result kNotReady = 600;

/// The entry points that every call may need. A CUdeviceptr is passed as a pointer.
struct Driver {
  Result (*get_current_context)(Handle* context);
  Result (*set_current_context)(Handle context);
  Result (*get_context_id)(Handle context, unsigned long long* id);
  Result (*stream_get_green_context)(Stream stream, Handle* green);
  Result (*stream_is_capturing)(Stream stream, int* status);
  Result (*stream_get_id)(Stream stream, unsigned long long* id);
  Result (*record_event)(Handle event, Stream stream);
  Result (*exchange_capture_mode)(int* mode);
  Result (*allocate)(void** memory, size_t size);
  Result (*free)(void* memory);
};

/// Empty if a GPU can be used, and otherwise why not. The first call initialises the driver.
std::string unavailable_reason();

/// Whether there is a driver that is too old for aicf or does not start. A machine without a driver
/// or a GPU has no such fault.
bool is_faulty();

/// Why a CUDA runtime of this major version cannot work with the driver, and what to do about it.
/// Empty if it can, if the version is 0, or if there is no driver.
std::string why_too_old_for(int runtime_major);

/// The CUDA version that the driver serves, such as "13.0".
std::string version();

/// Whether this process has initialised the driver through aicf. It never opens it.
bool is_open();
/// Whether it was this process's parent that did, which leaves the driver unusable here.
bool is_inherited();

/// Throws ERROR with `unavailable_reason`, as it does in a child forked after CUDA was in use.
const Driver& driver();

/// Any other entry point, by its exported name, such as "cuMemGetInfo_v2". Null if there is none.
void* find_symbol(const char* name);
/// As `find_symbol`, but throws ERROR if the driver is too old to have it.
void* symbol(const char* name);

/// Such as "CUDA_ERROR_OUT_OF_MEMORY (out of memory)".
std::string describe(Result result);

/// Throws ERROR unless it is a success. `doing` completes "... failed", as in "the copy".
void check(Result result, const char* doing);

/// Calls an entry point by name. The arguments must have its parameters' exact widths.
template <class... Arguments>
Result try_call(const char* name, Arguments... arguments) {
  return reinterpret_cast<Result (*)(Arguments...)>(symbol(name))(arguments...);
}

template <class... Arguments>
void call(const char* name, Arguments... arguments) {
  check(try_call(name, arguments...), name);
}

/// While it lives, this thread may allocate, free and load code without breaking a capture that it
/// or any other thread has begun.
class RelaxedCapture {
 public:
  RelaxedCapture() : exchange_(driver().exchange_capture_mode) { exchange_(&mode_); }
  ~RelaxedCapture() { exchange_(&mode_); }
  RelaxedCapture(const RelaxedCapture&) = delete;
  RelaxedCapture& operator=(const RelaxedCapture&) = delete;

 private:
  Result (*exchange_)(int* mode);
  int mode_ = 2;  // CU_STREAM_CAPTURE_MODE_RELAXED
};

}  // namespace aicf::platform::cuda
