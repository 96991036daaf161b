// aicf.quantize on a GPU. Eight lanes share a group, and take 16 elements each at a time.
#include <aicf/sdk/cuda.hpp>
#include <aicf/tile/describe_global.hpp>
#include <aicf/tile/overlap.cuh>

#include "quantize.hpp"

namespace aicf::quantized {
namespace {

constexpr int kLanes = 8;
constexpr int kEach = 16;
constexpr int kGroupsInBlock = 32;

struct QuantizeArguments {
  tile::GlobalMatrix x;
  tile::GlobalMatrix scales;
  uint8_t* codes;
  int64_t codes_stride;
  unsigned group;
  unsigned count;  // of all rows' groups
};

struct Piece {
  uint4 halves[2];
  AICF_DEVICE uint32_t word(int i) const { return reinterpret_cast<const uint32_t*>(halves)[i]; }
};

template <class T>
__global__ void __launch_bounds__(kLanes* kGroupsInBlock)
    quantize(const __grid_constant__ QuantizeArguments arguments) {
  const auto& [x, scales, codes, codes_stride, group_size, count] = arguments;
  const unsigned index = blockIdx.x * kGroupsInBlock + threadIdx.x / kLanes;
  const int row = index / scales.rows;
  const int group = index % scales.rows;
  const int first = group * group_size + threadIdx.x % kLanes * kEach;
  const int end = index < count ? min(x.columns, (group + 1) * group_size) : 0;
  const auto load = [&](int column) {
    return *reinterpret_cast<const Piece*>(x.address<T>({row, 0}) + column);
  };
  tile::wait_for_earlier_kernels();
  tile::let_next_kernel_start();

  // As integers, magnitudes keep their order, and NaN is the largest.
  Piece piece{};
  uint32_t most = 0;
  int column = first;
#pragma unroll 1
  for (; column < end; column += kLanes * kEach) {
    piece = load(column);
#pragma unroll
    for (int i = 0; i < kEach / 2; ++i) most = __vmaxu2(most, piece.word(i) & 0x7FFF7FFF);
  }
  most = max(most >> 16, most & 0xFFFF);
#pragma unroll
  for (int lanes = 1; lanes < kLanes; lanes *= 2)
    most = max(most, __shfl_xor_sync(~0U, most, lanes));
  const float scale = scale_for(tile::Format<T>::widen(most));
  if (threadIdx.x % kLanes == 0 && index < count) *scales.address<float>({group, row}) = scale;

  const float factor = __frcp_rn(scale);
#pragma unroll 1
  while ((column -= kLanes * kEach) >= first) {  // the last piece is still at hand
    const auto pair = [&](int i) -> uint32_t {
      return __nv_cvt_float2_to_fp8x2(
          {tile::unpack<T>(piece.word(i), 0) * factor, tile::unpack<T>(piece.word(i), 1) * factor},
          __NV_SATFINITE, __NV_E4M3);
    };
    const auto word = [&](int i) { return pair(2 * i) | pair(2 * i + 1) << 16; };
    *reinterpret_cast<uint4*>(codes + row * codes_stride + column) = {word(0), word(1), word(2),
                                                                      word(3)};
    if (column > first) piece = load(column - kLanes * kEach);
  }
}

struct QuantizeOnGpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    const auto x = sdk::Matrix::of(call.input(0));
    if (call.device().compute_capability < 80) return sdk::unsupported("needs sm_80 or later");
    if (!sdk::is_half(x.dtype)) return sdk::unsupported("needs f16 or bf16");
    if (!x.rows_aligned_to(16) || !sdk::Matrix::of(call.output(0)).rows_aligned_to(16)) {
      return sdk::unsupported("needs dense rows that are aligned to 16 bytes");
    }
    if (x.columns % kEach != 0 || group_of(call) % kEach != 0) {
      return sdk::unsupported("needs rows and groups of a multiple of 16 elements");
    }
    if (std::max(x.columns, sdk::element_count(call.output(1))) > 1 << 29) {
      return sdk::unsupported("has 32-bit positions, which this problem exceeds");
    }
    return AICF_PRIORITY_TUNED;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    sdk::load_kernel(kernel_for(call));
    return nullptr;
  }

  void launch(const sdk::Call& call) const override {
    const auto codes = sdk::Matrix::of(call.output(0));
    const QuantizeArguments arguments{
        .x = tile::global_matrix(sdk::Matrix::of(call.input(0))),
        .scales = tile::global_matrix(sdk::Matrix::of(call.output(1))),
        .codes = static_cast<uint8_t*>(codes.data),
        .codes_stride = codes.row_stride,
        .group = static_cast<unsigned>(group_of(call)),
        .count = static_cast<unsigned>(sdk::element_count(call.output(1)))};
    sdk::launch_kernel(call, kernel_for(call),
                       {.grid = sdk::ceil_div(arguments.count, kGroupsInBlock),
                        .block = kLanes * kGroupsInBlock,
                        .overlap = true},
                       arguments);
  }

 private:
  static int64_t group_of(const sdk::Call& call) {
    return std::min(call.attr<QuantizeAttr>().group, call.input(0).shape[1]);
  }
  static auto kernel_for(const sdk::Call& call) -> void (*)(QuantizeArguments) {
    return call.input(0).dtype == AICF_BF16 ? quantize<__nv_bfloat16> : quantize<__half>;
  }
};

}  // namespace

void add_gpu_quantize(sdk::Plugin& plugin) {
  plugin.add<QuantizeOnGpu>({.name = "quantize",
                             .op = kQuantizeOp,
                             .device = AICF_DEVICE_CUDA,
                             .flags = kFlags | AICF_VARIANT_BATCH_INVARIANT,
                             .understands = "group"});
}

}  // namespace aicf::quantized
