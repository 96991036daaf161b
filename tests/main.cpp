// The entry point of every suite. With --needs-gpu, a machine without one skips the suite.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <string_view>

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace {

constexpr int kSkipped = 77;

bool has_gpu() {
#ifdef _WIN32
  return false;
#else
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  if (driver == nullptr) return false;
  const auto init = reinterpret_cast<int (*)(unsigned)>(dlsym(driver, "cuInit"));
  return init != nullptr && init(0) == 0;
#endif
}

}  // namespace

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "--needs-gpu" && !has_gpu()) {
    std::puts("skipped: this suite needs a GPU");
    return kSkipped;
  }
  return doctest::Context(argc, argv).run();
}
