// A bf16 linear layer on the program's own GPU memory and stream, captured in a CUDA graph.
#include <cuda_runtime.h>

#include <aicf/aicf.hpp>
#include <bit>
#include <cstdio>

namespace {

void check(cudaError_t error) {
  if (error != cudaSuccess) throw aicf::Error(AICF_ERROR, cudaGetErrorString(error));
}

/// A matrix of ones, which lives until the program ends.
aicf::Tensor ones(int64_t rows, int64_t columns) {
  constexpr uint16_t kOne = 0x3F80;
  const std::vector<uint16_t> host(rows * columns, kOne);
  void* data = nullptr;
  check(cudaMalloc(&data, host.size() * sizeof kOne));
  check(cudaMemcpy(data, host.data(), host.size() * sizeof kOne, cudaMemcpyHostToDevice));
  return {data, AICF_BF16, {rows, columns}, aicf::cuda()};
}

}  // namespace

int main() try {
  const aicf::Tensor x = ones(256, 1024);
  const aicf::Tensor w = ones(512, 1024);
  const aicf::Tensor y = ones(256, 512);
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));

  const aicf::Context context;
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  context.run("gemm", {x, w.transposed()}, {y}, {.stream = stream});
  check(cudaStreamEndCapture(stream, &graph));

  cudaGraphExec_t replay = nullptr;
  check(cudaGraphInstantiate(&replay, graph));
  check(cudaGraphLaunch(replay, stream));
  uint16_t first = 0;
  check(cudaMemcpy(&first, y.desc().data, sizeof first, cudaMemcpyDeviceToHost));
  std::printf("y[0, 0] = %g, by %s\n", std::bit_cast<float>(uint32_t{first} << 16),
              context.plan("gemm", {x, w.transposed()}, {y}).variant());
} catch (const aicf::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return error.status();
}
