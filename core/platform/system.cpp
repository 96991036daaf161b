#include "core/platform/system.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>

namespace aicf::core::system {

std::string cpu_model() {
  std::ifstream info("/proc/cpuinfo");
  for (std::string line; std::getline(info, line) && !line.empty();) {
    const size_t colon = line.find(": ");
    if (colon == std::string::npos) continue;
    if (line.starts_with("model name")) return line.substr(colon + 2);
    if (line.starts_with("CPU part")) return "Arm " + line.substr(colon + 2);
  }
  return "CPU";
}

int64_t cpu_l2_size() {
#ifdef _SC_LEVEL2_CACHE_SIZE
  return std::max<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 0);
#else
  return 0;
#endif
}

void* open_cuda_driver() { return dlopen("libcuda.so.1", RTLD_NOW | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

}  // namespace aicf::core::system
