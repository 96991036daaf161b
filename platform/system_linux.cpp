#include <dlfcn.h>
#include <link.h>
#include <malloc.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>

#include "platform/system.hpp"

namespace aicf::platform {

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

double available_memory() {
  std::ifstream facts("/proc/meminfo");
  double kibibytes = 0;
  for (std::string word; facts >> word;) {
    if (word == "MemAvailable:" && facts >> kibibytes) return kibibytes * 1024;
  }
  return std::numeric_limits<double>::infinity();
}

void* open_cuda_driver() { return dlopen(kCudaDriver, RTLD_NOW | RTLD_LOCAL); }

void* find_symbol(void* library, const char* name) { return dlsym(library, name); }

void keep_freed_memory() {
#ifdef __GLIBC__
  mallopt(M_MMAP_MAX, 0);
  mallopt(M_TRIM_THRESHOLD, 1 << 30);
#endif
}

std::shared_ptr<void> memory_shared_with_forks(size_t bytes) {
  void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  return {memory, [bytes](void* mapped) { munmap(mapped, bytes); }};
}

bool is_loaded(const std::string& library) {
  void* handle = dlopen(library.c_str(), RTLD_LAZY | RTLD_NOLOAD);
  if (handle != nullptr) dlclose(handle);
  return handle != nullptr;
}

uint64_t libraries_ever_loaded() {
  uint64_t count = 0;
  const auto read_count = [](dl_phdr_info* library, size_t /*size*/, void* result) {
    *static_cast<uint64_t*>(result) = library->dlpi_adds;
    return 1;
  };
  dl_iterate_phdr(read_count, &count);
  return count;
}

int running_threads() {
  std::ifstream status("/proc/self/status");
  int threads = 0;
  for (std::string word; status >> word;) {
    if (word == "Threads:") status >> threads;
  }
  return threads;
}

std::vector<std::string> utf8_arguments(int count, char** arguments) {
  return {arguments, arguments + count};
}

void prepare_console() {}

}  // namespace aicf::platform
