// How each kind of kernel cuts a problem up, and how long that should take.
#pragma once

#include "jobs.hpp"

namespace aicf::attention {

/// Which explicit masks a kernel applies. The code for them needs registers and time, even where it
/// is idle. Only kAny takes a mask whose keys are not next to each other.
enum class Masks { kNone, kAdded, kBool, kAny };

/// A kernel for bool masks runs only with one.
constexpr bool takes(Masks masks, AicfDtype mask) {
  if (masks == Masks::kAny) return true;
  if (mask == AICF_DTYPE_NONE) return masks != Masks::kBool;
  return masks == (mask == AICF_BOOL ? Masks::kBool : Masks::kAdded);
}

/// The tiles of a prefill kernel.
struct PrefillShape {
  int d, dv;  // the most; shorter heads are padded with zeros
  int band_rows, bands;
  int keys;
  Masks masks;
  double rate;  // that an SM of an H100 reaches on long sequences, in TFLOP/s
};

constexpr int kDecodeWarps = 4;
constexpr int kDecodeStages = 3;
constexpr int kLargestCluster = 8;
constexpr int kMostSplits = 128;
/// A stage of the decode kernel has 32 KiB of keys and values, whatever the size of a head.
constexpr int decode_keys(int head_size) { return 8192 / head_size; }
/// How many keys of a stage a warp takes at once.
constexpr int decode_step(int head_size) { return head_size == 64 ? 32 : 16; }

struct Plan {
  Tiling tiling;
  double microseconds = 0;

  // Prefill by wgmma.
  bool draws_jobs = false;   // from a counter in the workspace; otherwise they are dealt out
  bool finds_spans = false;  // of a bool mask's rows, in a kernel that runs first

  // Decode.
  int row_warps = 1;        // each has 16 rows, and the warps that are left over share the keys
  int splits = 1;           // how many blocks share a job's tiles
  bool rotates = false;     // whether they take them in rotation, or each a consecutive part
  bool in_cluster = false;  // whether those merge their sums themselves, or a second kernel does
};

/// 64, 128 or 256: the size that the mma.sync kernels pad heads to.
int padded_head_size(const sdk::Attention& call);

/// `other_way` draws the jobs where they would be dealt, and the other way round.
Plan plan_wgmma_prefill(const sdk::Call& call, const PrefillShape& shape, bool other_way = false);
Plan plan_mma_prefill(const sdk::Call& call, const PrefillShape& shape);

enum class Splitting { kBest, kHalf, kDouble, kSecondKernel, kFixed };
Plan plan_decode(const sdk::Call& call, Splitting splitting);

}  // namespace aicf::attention
