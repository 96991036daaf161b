// The way out for results: a warp writes a strip of 16 rows to its own small buffer in shared
// memory, and TMA takes it from there. Warps never wait for one another. TileWriter is the way to
// use it.
#pragma once

#include <aicf/tile/mma.cuh>
#include <aicf/tile/patch.cuh>
#include <aicf/tile/tma.cuh>

namespace aicf::tile {

/// Where results go. <aicf/tile/describe.hpp> makes one on the host. It must reach the kernel
/// inside a `const __grid_constant__` parameter.
struct TileStore {
  TensorMap map;
  GlobalMatrix matrix;
  bool by_tma;  // false: the layout does not suit TMA, and the warps copy the strips themselves
};

/// A strip is as wide as a 128-byte line, unless the accumulator's width is no multiple of that.
AICF_HOST_DEVICE constexpr TileLayout strip_layout(int accumulator_columns, int element_bytes) {
  const bool wide = element_bytes == 2 && accumulator_columns % 64 == 0;
  return {Patch::kRows, wide ? 64 : 32, element_bytes};
}

struct alignas(1024) StripBuffer {
  unsigned char bytes[Patch::kRows * 128];
};

/// One warp's ring of buffers. `Columns` is the accumulator's width.
template <int Columns, int Buffers>
class StripRing {
 public:
  AICF_DEVICE StripRing(const TileStore& store, StripBuffer* buffers)
      : store_(store), buffers_(buffers) {}

  /// Waits until TMA has read the buffer that the next strip goes to.
  AICF_DEVICE void begin_strip() {
    asm volatile("cp.async.bulk.wait_group.read %0;" ::"n"(Buffers - 1) : "memory");
    __syncwarp();
  }

  /// Writes a patch of 16-bit values, two to a word, to the strip's columns from `column`.
  AICF_DEVICE void put_packed(const uint32_t* words, int column) {
#pragma unroll
    for (int half = 0; half < 2; ++half, words += 4) {
      const uint32_t offset =
          strip_layout(Columns, 2)
              .offset(lane_index() % 16, column + 16 * half + 8 * (lane_index() / 16));
      mma::store_at<false>(shared_address(buffer()) + offset,
                           {words[0], words[1], words[2], words[3]});
    }
  }

  /// Writes a patch in f32, which fills a strip.
  AICF_DEVICE void put(const Patch& patch) {
#pragma unroll
    for (int i = 0; i < Patch::kValues; i += 2) {
      const Coordinate at = Patch::layout().position(lane_index(), i);
      *reinterpret_cast<float2*>(buffer() + strip_layout(Columns, 4).offset(at.row, at.column)) = {
          patch.values[i], patch.values[i + 1]};
    }
  }

  AICF_DEVICE void send_by_tma(Coordinate origin) {
    publish_shared_writes();
    __syncwarp();
    if (elect_one_lane()) {
      asm volatile(
          "cp.async.bulk.tensor.3d.global.shared::cta.bulk_group [%0, {%1, %2, %3}], [%4];"
          "cp.async.bulk.commit_group;" ::"l"(&store_.map),
          "r"(origin.column), "r"(origin.row), "r"(origin.batch), "r"(shared_address(buffer()))
          : "memory");
    }
    current_ = (current_ + 1) % Buffers;
  }

  /// Sends a strip of `Bits` elements to the output, by TMA or else a row at a time.
  template <class Bits>
  AICF_DEVICE void send(Coordinate origin) {
    if (store_.by_tma) return send_by_tma(origin);
    constexpr TileLayout kLayout = strip_layout(Columns, sizeof(Bits));
    const GlobalMatrix& out = store_.matrix;
    __syncwarp();
#pragma unroll 1
    for (int column = lane_index(); column < kLayout.columns; column += kWarpSize) {
      Bits values[Patch::kRows];
#pragma unroll
      for (int row = 0; row < Patch::kRows; ++row) {
        values[row] = *reinterpret_cast<Bits*>(buffer() + kLayout.offset(row, column));
      }
      const int rows = origin.column + column < out.columns ? out.rows - origin.row : 0;
      Bits* target = out.address<Bits>({origin.row, origin.column + column, origin.batch});
#pragma unroll
      for (int row = 0; row < Patch::kRows; ++row, target += out.row_stride) {
        if (row < rows) *target = values[row];
      }
    }
  }

  /// Shared memory must outlive the copies that read it.
  AICF_DEVICE void finish() { asm volatile("cp.async.bulk.wait_group.read 0;" ::: "memory"); }

 private:
  AICF_DEVICE unsigned char* buffer() const { return buffers_[current_].bytes; }

  const TileStore& store_;
  StripBuffer* buffers_;
  uint32_t current_ = 0;
};

}  // namespace aicf::tile
