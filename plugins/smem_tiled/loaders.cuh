// Loaders carry a factor's panels from global memory, through registers, to shared memory. They see
// both factors alike, as `side` × k: `a`, and the transpose of `b`.
//
// The first panel is the short one, so that only it needs a mask along k. Lines past the edge of
// the matrix feed outputs that are never stored, so they may hold anything.
#pragma once

#include <aicf/tile/vector.cuh>

namespace aicf::smem_tiled {

struct Factor {
  const void* data;
  int64_t side;
  int64_t side_stride;
  int64_t k_stride;
  int64_t batch_stride;
};

/// One step of a factor in shared memory. The padding spreads a transposing store over the banks.
template <int Side, int Depth>
struct Panel {
  static constexpr int kPitch = Side + 4;
  alignas(16) float at[Depth][kPitch];
};

/// f32 in aligned vectors that run along k, or else along the side.
template <int Side, int Depth, int Threads, bool AlongK>
class VectorLoader {
 public:
  AICF_DEVICE VectorLoader(const Factor& factor, int64_t batch, int64_t first_line)
      : k_stride_(AlongK ? 1 : factor.k_stride) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      const int64_t line = first_line + line_of(i) < factor.side ? first_line + line_of(i) : 0;
      sources_[i] = static_cast<const float*>(factor.data) + batch * factor.batch_stride +
                    line * (AlongK ? factor.side_stride : 1) + k_of(i) * k_stride_;
    }
  }

  /// Loads the next `depth` values of k, and zeros after them.
  AICF_DEVICE void load(int depth) {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      vectors_[i] = {};
      if (depth == Depth || k_of(i) < depth) vectors_[i] = tile::load_aligned<4>(sources_[i]);
      sources_[i] += depth * k_stride_;
    }
  }

  AICF_DEVICE void store(Panel<Side, Depth>& panel) const {
#pragma unroll
    for (int i = 0; i < kVectors; ++i) {
      if constexpr (AlongK) {
#pragma unroll
        for (int e = 0; e < 4; ++e) panel.at[k_of(i) + e][line_of(i)] = vectors_[i][e];
      } else {
        tile::store_aligned(&panel.at[k_of(i)][line_of(i)], vectors_[i]);
      }
    }
  }

 private:
  static constexpr int kVectors = Side * Depth / 4 / Threads;
  static_assert(kVectors * 4 * Threads == Side * Depth, "the threads must share a panel evenly");

  // Along k, two lanes read a 32-byte sector, and a warp's 16 lines fall in different banks.
  static constexpr int kLinesPerTurn = Threads / 2 < Side ? Threads / 2 : Side;
  static constexpr int kTurns = Side / kLinesPerTurn;
  static constexpr int kDepthPerTurn = Threads * 4 / kLinesPerTurn;

  static AICF_DEVICE int line_of(int i) {
    return AlongK ? threadIdx.x / 2 % kLinesPerTurn + i % kTurns * kLinesPerTurn
                  : threadIdx.x * 4 % Side;
  }
  static AICF_DEVICE int k_of(int i) {
    return AlongK ? threadIdx.x % 2 * 4 + threadIdx.x / 2 / kLinesPerTurn * 8 +
                        i / kTurns * kDepthPerTurn
                  : threadIdx.x * 4 / Side + i * (Threads * 4 / Side);
  }

  const float* sources_[kVectors];
  int64_t k_stride_;
  tile::Vector<float, 4> vectors_[kVectors];
};

/// Any float type, strides and alignment, an element at a time. Neighbouring lanes go along
/// whichever axis has the smaller stride.
template <int Side, int Depth, int Threads, class T>
class ElementLoader {
 public:
  AICF_DEVICE ElementLoader(const Factor& factor, int64_t batch, int64_t first_line)
      : k_stride_(factor.k_stride), turn_stride_(kLinesPerTurn * factor.side_stride) {
    const bool along_k = llabs(factor.k_stride) < llabs(factor.side_stride);
    k_ = along_k ? threadIdx.x % Depth : threadIdx.x / kLinesPerTurn;
    line_ = along_k ? threadIdx.x / Depth : threadIdx.x % kLinesPerTurn;
    lines_left_ = static_cast<int>(min(factor.side - first_line, int64_t{Side})) - line_;
    source_ = static_cast<const tile::Bits<T>*>(factor.data) + batch * factor.batch_stride +
              (first_line + line_) * factor.side_stride + k_ * k_stride_;
  }

  AICF_DEVICE void load(int depth) {
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      const bool inside = (depth == Depth || k_ < depth) && i * kLinesPerTurn < lines_left_;
      elements_[i] = inside ? source_[i * turn_stride_] : 0;
    }
    source_ += depth * k_stride_;
  }

  AICF_DEVICE void store(Panel<Side, Depth>& panel) const {
#pragma unroll
    for (int i = 0; i < kElements; ++i) {
      panel.at[k_][line_ + i * kLinesPerTurn] = tile::unpack<T>(elements_[i], 0);
    }
  }

 private:
  static constexpr int kLinesPerTurn = Threads / Depth;
  static constexpr int kElements = Side / kLinesPerTurn;

  const tile::Bits<T>* source_;
  int64_t k_stride_;
  int64_t turn_stride_;
  int k_;
  int line_;
  int lines_left_;
  uint32_t elements_[kElements];
};

}  // namespace aicf::smem_tiled
