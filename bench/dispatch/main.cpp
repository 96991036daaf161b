// What dispatch costs on the host. docs/performance.md has the figures.
#include <fmt/core.h>

#include <exception>
#include <string_view>

#include "core/model/device.hpp"
#include "measure.hpp"

int main(int argc, char** argv) try {
  const std::string_view part = argc > 1 ? argv[1] : "";
  if (argc > 2 ||
      (!part.empty() && part != "host" && part != "gpu" && part != "startup" && part != "verify")) {
    std::puts(
        "Usage: aicf_dispatch_bench [host|gpu|startup|verify]\n\nMeasures the host time of "
        "dispatch.");
    return part == "--help" ? AICF_OK : AICF_INVALID_ARGUMENT;
  }
  fmt::print("CPU: {}\n", aicf::core::Device::cpu().model());
  if (part == "startup" || part == "verify") {
    part == "startup" ? aicf::bench::measure_startup() : aicf::bench::measure_verifying();
    return AICF_OK;
  }
  if (part != "gpu") aicf::bench::measure_host();
  if (part == "host") return AICF_OK;
#ifdef AICF_BENCH_GPU
  if (aicf::core::Device::gpu_count() > 0) {
    aicf::bench::measure_gpu();
    return AICF_OK;
  }
#endif
  std::puts("\nThe GPU part is skipped: it needs a GPU, and a build with CUDA.");
  return part == "gpu" ? AICF_NOT_IMPLEMENTED : AICF_OK;
} catch (const std::exception& error) {
  std::fprintf(stderr, "aicf_dispatch_bench: %s\n", error.what());
  return AICF_ERROR;
}
