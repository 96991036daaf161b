// What the operating system knows of the machine and of this process.
#pragma once

#include <cstdint>
#include <string>

namespace aicf::core::system {

/// Such as "AMD EPYC 9654 96-Core Processor".
std::string cpu_model();
/// Bytes; 0 if it is not known.
int64_t cpu_l2_size();

extern const char* const kCudaDriver;
/// Opens the CUDA driver's library for good. Null if it is not installed.
void* open_cuda_driver();
void* find_symbol(void* library, const char* name);

/// Has the allocator reuse large blocks, since faulting in fresh pages costs more than filling
/// them.
void keep_freed_memory();

/// Whether a library is mapped into this process.
bool is_loaded(const std::string& library);
/// Rises whenever this process loads a library, even one that leaves again.
uint64_t libraries_ever_loaded();
/// The threads of this process; 0 where that cannot be known.
int running_threads();

}  // namespace aicf::core::system
