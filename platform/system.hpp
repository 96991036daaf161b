// What the operating system knows of the machine and of this process.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <vector>

namespace aicf::platform {

/// Such as "AMD EPYC 9654 96-Core Processor".
std::string cpu_model();
/// Bytes; 0 if it is not known.
int64_t cpu_l2_size();

/// Bytes; infinite if it is not known.
double available_memory();

#ifdef _WIN32
constexpr const char* kCudaDriver = "nvcuda.dll";
#else
constexpr const char* kCudaDriver = "libcuda.so.1";
#endif
/// Opens the CUDA driver's library for good. Null if it is not installed.
void* open_cuda_driver();
void* find_symbol(void* library, const char* name);

/// Has the allocator reuse large blocks, since faulting in fresh pages costs more than filling
/// them.
void keep_freed_memory();

/// Zeroed memory that stays shared with the processes that this one forks. Throws bad_alloc.
std::shared_ptr<void> memory_shared_with_forks(size_t bytes);

/// Whether a library is mapped into this process.
bool is_loaded(const std::string& library);
/// Rises whenever this process loads a library, on Linux even one that leaves again.
uint64_t libraries_ever_loaded();
/// The threads of this process; 0 where that cannot be known.
int running_threads();

/// The arguments of `main`, which Windows gives it in a code page that may have lost characters.
std::vector<std::string> utf8_arguments(int count, char** arguments);
/// Has the terminal take UTF-8 and escape sequences.
void prepare_console();

}  // namespace aicf::platform
