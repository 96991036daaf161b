// What the core asks of the operating system about the machine.
#pragma once

#include <cstdint>
#include <string>

namespace aicf::core::system {

/// Such as "AMD EPYC 9654 96-Core Processor".
std::string cpu_model();
/// Bytes; 0 if it is not known.
int64_t cpu_l2_size();

/// Opens the CUDA driver's library for good. Null if it is not installed.
void* open_cuda_driver();
void* find_symbol(void* library, const char* name);

}  // namespace aicf::core::system
