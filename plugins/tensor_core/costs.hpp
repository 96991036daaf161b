// The constants of the cost model. bench/gemm_model/fit.py rewrites their values. It looks for
// those with which the model chooses well, so each is only roughly the cost that it is named for.
#pragma once

namespace aicf::tensor_core {

/// Times are in cycles of an SM's peak clock. A unit tile is 128 × 256.
struct Costs {
  // Once in a call.
  double launch = 1900;
  double wave_launch = 1090;  // more
  double no_room = 1300;      // for the next kernel to set itself up meanwhile
  double share_a = 178;
  double share_b = 222;
  double split = 370;
  double add_groups = 3390;
  double per_group = 41.2;
  double repack = 4130;

  // In each step along K.
  double products = 1.24;     // times the tensor cores' least time
  double throttled = 0.0497;  // more, at the power that all SMs draw
  double per_stage = 207;
  double into_sm = 232;        // bytes in a cycle
  double load_latency = 2100;  // which the stages in flight divide

  // More bytes that a load counts as, for each of its own.
  double misaligned = 1.64;         // lines that straddle 32-byte sectors
  double straddled = 0.405;         // tiles that start inside a 128-byte line
  double across_k = 0.126;          // a factor that is not contiguous along K
  double streamed = 0.326;          // from L2: a factor over twice as large as the other
  double paired = 0.186;            // from L2: b, beyond half, if the next block loads it too
  double reloaded = 0.539;          // from memory: a factor that several clusters load
  double reloaded_paired = 0.0795;  // the same, by neighbouring blocks

  // After the steps.
  double restart = 5150;  // of a block that is not persistent
  double store_fixed = 700;
  double thin_store_fixed = 2240;

  // The same for a unit tile. The rest come on top of a store.
  double store = 2620;
  double thin_store = 19900;
  double thin_epilogue = 10500;
  double by_patches = 1680;
  double by_rows = 1340;
  double by_columns = 4010;
  double by_elements = 24000;
  double narrowed = 6080;
  double activation = 5800;
  double long_epilogue = 3290;
  double addend = 4660;
  double stream_k = 8440;
  double gather = 14800;
  double relay = 9700;

  // What all SMs share.
  double from_l2 = 43.3;         // bytes in a cycle, for each SM
  double group_sums = 8.43;      // the same, to the workspace and back
  double memory = 1;             // the share of its peak that it reaches
  double repack_memory = 0.305;  // the same
  double crowded = 0.309;        // memory's extra time, times the idle share of the SMs

  // Beyond this roofline, cuBLAS is expected to be the faster.
  double vendor_launch = 14100;
  double vendor_products = 2.06;
  double vendor_memory = 2.7;
};

}  // namespace aicf::tensor_core
