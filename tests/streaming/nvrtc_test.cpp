// The engines' device headers need nothing that NVRTC lacks.
#include <doctest/doctest.h>
#include <nvrtc.h>

#include <string>
#include <vector>

namespace {

/// The compiler's messages, which are none if all is well.
std::string compile(const char* source, const std::vector<const char*>& kernels = {}) {
  nvrtcProgram program = nullptr;
  REQUIRE(nvrtcCreateProgram(&program, source, "test.cu", 0, nullptr, nullptr) == NVRTC_SUCCESS);
  for (const char* kernel : kernels) nvrtcAddNameExpression(program, kernel);
  const std::vector options{"-std=c++20",      "-arch=compute_90", "-default-device",
                            "-I" BASE_HEADERS, "-I" SDK_HEADERS,   "-I" CUDA_HEADERS};
  const nvrtcResult result =
      nvrtcCompileProgram(program, static_cast<int>(options.size()), options.data());
  size_t size = 0;
  nvrtcGetProgramLogSize(program, &size);
  std::vector<char> log(size + 1);
  nvrtcGetProgramLog(program, log.data());
  nvrtcDestroyProgram(&program);
  return std::string(log.data()) + (result == NVRTC_SUCCESS ? "" : "failed");
}

}  // namespace

TEST_CASE("a kernel on masked vectors compiles under NVRTC") {
  CHECK(compile(R"(
    #include <aicf/tile/convert_fp8.cuh>
    #include <aicf/tile/vector.cuh>
    using namespace aicf;
    __global__ void twice(tile::Span<const __half> x, tile::Span<__nv_fp8_e4m3> out) {
      const int64_t at = (int64_t{blockIdx.x} * blockDim.x + threadIdx.x) * 8;
      tile::store(out, at, tile::map([](float value) { return 2 * value; }, tile::load<8>(x, at)));
    })") == "");
}

TEST_CASE("the engines' kernels compile under NVRTC") {
  CHECK(compile(R"(
    #include <aicf/engine/elementwise_kernels.cuh>
    #include <aicf/engine/reduce_kernels.cuh>
    #include <aicf/engine/row_kernel.cuh>
    using namespace aicf::engine;
    struct Add {
      static constexpr int kInputs = 2;
      __device__ float operator()(float a, float b) const { return a + b; }
    };
    using Op = ElementwiseOp<Add, float, __half>;
    struct Share {
      static constexpr int kParameters = 1;
      template <class Row>
      __device__ void operator()(Row& row) const {
        const float total = row.reduce(Sum{}, [](float x) { return x; });
        row.write([&](float x, float weight) { return weight * x / total; }, RowParameter<1>{1});
      }
    };)",
                {"dense_kernel<Op>", "runs_kernel<Op>", "tiles_kernel<Op>",
                 "row_kernel<Share, __half, RowKind::kGeneral>",
                 "row_kernel<Share, float, RowKind::kDirect>",
                 "row_kernel<Share, float, RowKind::kStaged>",
                 "row_kernel<Share, float, RowKind::kPacked, 8>",
                 "row_kernel<Share, float, RowKind::kColumn>", "reduce_along_kernel<Sum, float>",
                 "reduce_across_kernel<Max, __half>"}) == "");
}
