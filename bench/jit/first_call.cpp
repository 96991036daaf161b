// aicf's side of race_triton.py: the first f16 add by one variant, and the host's time per call.
//
//   aicf_first_call_bench VARIANT LENGTH
#include <cuda_runtime.h>

#include <aicf/aicf.hpp>
#include <algorithm>
#include <chrono>
#include <cstdio>
#include <cstdlib>

namespace {

constexpr uint16_t kOne = 0x3C00;
constexpr uint16_t kTwo = 0x4000;
constexpr int kBursts = 51;
constexpr int kCallsInBurst = 200;  // too few to fill the driver's queue

void check(cudaError_t error) {
  if (error != cudaSuccess) throw aicf::Error(AICF_ERROR, cudaGetErrorString(error));
}

aicf::Tensor ones(int64_t length) {
  const std::vector<uint16_t> host(length, kOne);
  void* data = nullptr;
  check(cudaMalloc(&data, length * sizeof kOne));
  check(cudaMemcpy(data, host.data(), length * sizeof kOne, cudaMemcpyHostToDevice));
  return {data, AICF_F16, {length}, aicf::cuda()};
}

double seconds_since(std::chrono::steady_clock::time_point start) {
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

}  // namespace

int main(int count, char** words) try {
  const int64_t length = count == 3 ? std::strtoll(words[2], nullptr, 10) : 0;
  if (length < 1) throw aicf::Error(AICF_INVALID_ARGUMENT, "give a variant and a length");
  const aicf::Tensor a = ones(length);
  const aicf::Tensor b = ones(length);
  const aicf::Tensor out = ones(length);

  auto start = std::chrono::steady_clock::now();
  const aicf::Context context;
  const auto add = [&] { context.run("add", {a, b}, {out}, {.variant = words[1]}); };
  add();
  std::vector<uint16_t> sums(length);
  check(cudaMemcpy(sums.data(), out.desc().data, length * sizeof kTwo, cudaMemcpyDeviceToHost));
  std::printf("%.6f\n", seconds_since(start));
  std::fflush(stdout);
  if (std::ranges::count(sums, kTwo) != length) throw aicf::Error(AICF_ERROR, "the sums are wrong");

  std::vector<double> bursts;
  for (int burst = 0; burst < kBursts; ++burst) {
    start = std::chrono::steady_clock::now();
    for (int call = 0; call < kCallsInBurst; ++call) add();
    bursts.push_back(seconds_since(start) / kCallsInBurst);
    check(cudaDeviceSynchronize());
  }
  std::ranges::sort(bursts);
  std::printf("%.9f\n", bursts[kBursts / 2]);
} catch (const aicf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.status();
}
