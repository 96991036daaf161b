// This file has PTX for sm_80 and machine code for sm_90a, so a GPU may run either.
#include <doctest/doctest.h>

#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/overlap.cuh>

namespace {

__global__ void report_architecture([[maybe_unused]] int* architecture) {
  aicf::tile::wait_for_earlier_kernels();
#ifdef __CUDA_ARCH__
  *architecture = __CUDA_ARCH__;
#endif
}

}  // namespace

TEST_CASE("a kernel overlaps only if the code that the GPU runs waits for earlier kernels") {
  using aicf::sdk::check;
  cudaDeviceProp gpu{};
  cudaStream_t stream = nullptr;
  int* architecture = nullptr;
  check(cudaGetDeviceProperties(&gpu, 0), "reading the GPU");
  check(cudaStreamCreate(&stream), "making a stream");
  check(cudaMallocHost(&architecture, sizeof(int)), "allocating");
  AicfDeviceInfo device{};
  device.compute_capability = 10 * gpu.major + gpu.minor;
  AicfCall call{};
  call.device = &device;
  call.stream = stream;
  const auto launch = [&] {
    aicf::sdk::launch_kernel(aicf::sdk::Call(call), report_architecture,
                             {.grid = 1, .block = 1, .overlap = true}, architecture);
  };

  aicf::sdk::load_kernel(report_architecture);
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal), "capturing");
  launch();
  launch();
  check(cudaStreamEndCapture(stream, &graph), "capturing");
  cudaGraphNode_t from = nullptr;
  cudaGraphNode_t to = nullptr;
  cudaGraphEdgeData edge{};
  size_t count = 1;
#if CUDART_VERSION >= 13000
  check(cudaGraphGetEdges(graph, &from, &to, &edge, &count), "reading the graph");
#else
  check(cudaGraphGetEdges_v2(graph, &from, &to, &edge, &count), "reading the graph");
#endif

  launch();
  check(cudaStreamSynchronize(stream), "the kernel");
  MESSAGE("the GPU ran the code for ", *architecture);
  CHECK((edge.type == cudaGraphDependencyTypeProgrammatic) == (*architecture >= 900));
}
