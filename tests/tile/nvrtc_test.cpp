// NVRTC needs no GPU, so these run wherever there is a toolkit.
#include <doctest/doctest.h>
#include <nvrtc.h>

#include <array>
#include <string>

namespace {

/// The compiler's log if the source does not compile, else "".
std::string errors_of(const std::string& body) {
  const std::string source = "#include <aicf/tile.cuh>\nnamespace tile = aicf::tile;\n" + body;
  nvrtcProgram program = nullptr;
  REQUIRE(nvrtcCreateProgram(&program, source.c_str(), "kernel.cu", 0, nullptr, nullptr) ==
          NVRTC_SUCCESS);
  const std::array options{"-std=c++20",      "-arch=sm_90a",   "-default-device",
                           "-I" BASE_INCLUDE, "-I" SDK_INCLUDE, "-I" CUDA_INCLUDE};
  std::string log;
  if (nvrtcCompileProgram(program, options.size(), options.data()) != NVRTC_SUCCESS) {
    size_t size = 0;
    nvrtcGetProgramLogSize(program, &size);
    log.resize(size);
    nvrtcGetProgramLog(program, log.data());
  }
  nvrtcDestroyProgram(&program);
  return log;
}

}  // namespace

TEST_CASE("a GEMM with its own epilogue compiles under NVRTC") {
  CHECK(errors_of(R"(
    struct Stage {
      tile::SharedTile<__half, 64, 64> a;
      tile::SharedTile<__half, 64, 64> b;
    };
    struct Arguments { tile::TmaLoad a, b; tile::TileStore out; tile::GlobalMatrix bias; tile::Schedule<> schedule; };
    using Accumulator = tile::Accumulator<64, 64>;

    extern "C" __global__ void gemm(const __grid_constant__ Arguments arguments) {
      tile::SharedMemory shared;
      tile::TileWriter<Accumulator> writer(arguments.out, *shared.take<tile::TileWriter<Accumulator>::Staging>());
      tile::Pipeline<Stage> pipeline(shared, 1);
      const tile::Coordinate origin = arguments.schedule.origin(blockIdx.x);
      if (tile::warpgroup_index() == 1) {
        if (!tile::elect_one_thread()) return;
        const auto slot = pipeline.wait_until_empty();
        arguments.a.load(slot.stage.a, {origin.row, 0}, slot.barrier);
        arguments.b.load(slot.stage.b, {0, origin.column}, slot.barrier);
      } else {
        Accumulator c;
        const Stage& stage = pipeline.wait_until_full();
        c.add_product(stage.a, stage.b);
        c.wait();
        writer.store(c, origin, [&](float value, tile::Coordinate at) { return tile::silu(value + arguments.bias[at]); });
        writer.finish();
      }
    })") == "");
}

TEST_CASE("a step of attention compiles under NVRTC") {
  CHECK(errors_of(R"(
    using Tile = tile::SharedTile<__half, 64, 64>;
    using Accumulator = tile::Accumulator<64, 64>;

    extern "C" __global__ void attend(const __grid_constant__ tile::TensorLoad<4> x, __half* out) {
      tile::SharedMemory shared;
      tile::Ring<Tile, 2> ring(shared, 4);
      if (tile::elect_one_thread()) {
        const auto slot = ring.wait_until_empty();
        x.load(slot.stage, {0, 0, 0, 0}, slot.barrier);
      }
      const Tile& tokens = ring.wait_until_full();
      Accumulator scores, sums;
      scores.add_product(tokens, tokens.transposed());
      scores.wait();
      tile::OnlineSoftmax<Accumulator> softmax;
      softmax.weigh(scores, tile::kLog2E);
      sums.add_product(tile::to_factor<__half>(scores), tokens);
      sums.wait();
      tile::scale_rows(sums, softmax.inverse_totals());
      tile::store_rows<__half>(sums, 64, [&](int row) { return out + 64 * row; });
    })") == "");
}

TEST_CASE("tiles that do not fit together are refused in plain words") {
  const std::string errors = errors_of(R"(
    __global__ void wrong(tile::SharedTile<float, 64, 32>* a, tile::SharedTile<float, 32, 64>* b) {
      tile::Accumulator<64, 64>().add_product(*a, *b);
    })");
  CHECK(errors.find("with tf32 or fp8, a must be row-major and b must be column-major") !=
        std::string::npos);
}
