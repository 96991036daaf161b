// The constants of the cost model. bench/gemm_model/fit.py rewrites their values. It looks for
// those with which the model chooses well, so each is only roughly the cost that it is named for.
#pragma once

namespace aicf::tensor_core {

/// Times are in cycles of an SM's peak clock. A unit tile is 128 × 256.
struct Costs {
  // Once in a call.
  double launch = 1700;
  double wave_launch = 1240;  // more
  double no_room = 1130;      // for the next kernel to set itself up meanwhile
  double share_a = 421;
  double share_b = 261;
  double split = 301;
  double add_groups = 3180;
  double per_group = 41.1;
  double repack = 3410;

  // In each step along K.
  double products = 1.22;    // times the tensor cores' least time
  double throttled = 0.132;  // more, at the power that all SMs draw
  double heating = 21900;    // the products of a call that is throttled half as much
  double per_stage = 187;
  double into_sm = 195;        // bytes in a cycle
  double load_latency = 2320;  // which the stages in flight divide

  // More bytes that a load counts as, for each of its own.
  double misaligned = 1.79;        // lines that straddle 32-byte sectors
  double off_line = 0.735;         // lines that start inside a 128-byte line
  double straddled = 0.256;        // tiles that start inside a 128-byte line
  double across_k = 0.17;          // a factor that is not contiguous along K
  double reloaded = 0.515;         // from memory: a factor that several clusters load
  double reloaded_paired = 0.108;  // the same, by neighbouring blocks

  // The share of a block's load that L2 serves, where n blocks need the same tile.
  double multicast = 0.92;  // divided by the square of the sharers
  double merged_a = 0.127;  // 1 / n to this power
  double merged_b = 0.218;
  double paired = 0.349;  // b, without clusters

  // After the steps.
  double restart = 5760;  // of a block that is not persistent
  double store_fixed = 557;
  double thin_store_fixed = 2300;

  // The same for a unit tile. The rest come on top of a store.
  double store = 3090;
  double wave_store = 3490;
  double thin_store = 16900;
  double thin_epilogue = 4720;
  double by_patches = 1560;
  double by_rows = 1890;
  double by_quads = 5920;
  double wave_by_rows = 1660;
  double by_elements = 24000;
  double activation = 6180;
  double addend = 3560;
  double wave_addend = 3830;
  double stream_k = 7910;
  double gather = 9860;
  double relay = 12700;

  // What all SMs share.
  double from_l2 = 62.8;         // bytes in a cycle, for each MiB of L2
  double group_sums = 12.2;      // the same, to the workspace and back
  double memory = 1;             // the share of its peak that it reaches
  double repack_memory = 0.153;  // the same
  double crowded = 0.289;        // memory's extra time, times the idle share of the SMs

  // Beyond this roofline, cuBLAS is expected to be the faster.
  double vendor_launch = 10000;
  double vendor_products = 1.9;
  double vendor_memory = 2.1;
};

}  // namespace aicf::tensor_core
