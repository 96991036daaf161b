// The entry point of every suite. With --needs-gpu, a machine without one skips the suite.
#define DOCTEST_CONFIG_IMPLEMENT
#include <doctest/doctest.h>

#include <cstdio>
#include <string_view>

#include "support/skip.hpp"

#ifndef _WIN32
#include <dlfcn.h>
#endif

namespace {

constexpr int kSkipped = 77;

bool has_skipped = false;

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

void aicf::test::skip(const char* reason) {
  std::printf("skipped: %s\n", reason);
  has_skipped = true;
}

int main(int argc, char** argv) {
  if (argc > 1 && std::string_view(argv[1]) == "--needs-gpu" && !has_gpu()) {
    aicf::test::skip("this suite needs a GPU");
    return kSkipped;
  }
  const int status = doctest::Context(argc, argv).run();
  return status == 0 && has_skipped ? kSkipped : status;
}
