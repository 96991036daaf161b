// A gemm call as one kernel will see it. Host code only, so that tests and `supported` can use it.
#pragma once

#include <aicf/sdk/gemm.hpp>
#include <string>

#include "shape.hpp"
#include "stream_k.hpp"

namespace aicf::tensor_core {

/// Its variant's name: the strategy and the tile.
std::string name_of(const Shape& shape);

/// Why no kernel of this shape can run the call, or "" if it can.
std::string obstacle(const Shape& shape, const sdk::Call& call);

/// One factor as the kernel loads it.
struct Factor {
  sdk::Matrix matrix;  // the caller's, or else a padded copy in the workspace
  tile::Order order = tile::Order::kRowMajor;
  bool repacked = false;
};

/// Whether a wave kernel writes this output down its columns.
bool is_written_by_columns(const sdk::Matrix& out);

/// For each tile that stream-K or a relay passes on: its sums, and a flag for each warp.
struct PartialTileSpace {
  float* sums;
  uint64_t* flags;
};

struct GemmArguments {
  GemmArguments(const Shape& shape, const sdk::Call& call);

  /// Batches are folded into rows, and the product is transposed where that suits the kernel.
  sdk::Gemm gemm;
  /// Bytes of the workspace that the copies take, from its start.
  uint64_t repacked_bytes = 0;
  Factor a, b;
  /// Whether a factor that is loaded only once comes from memory in pieces of 256 bytes.
  bool fetches_ahead;

  /// Whether the epilogue is one of those that the kernel has unrolled.
  [[nodiscard]] bool has_short_epilogue() const;

  /// The jobs that cover the product with the kernel's tiles.
  [[nodiscard]] tile::Schedule<> schedule(const Tactic& tactic) const;
  /// Which cluster of a persistent kernel does which of them.
  [[nodiscard]] StreamK stream_k(const Tactic& tactic) const;
  /// Where the sums that stream-K or a relay passes on lie, after the copies.
  [[nodiscard]] PartialTileSpace partials(const Tactic& tactic) const;

  /// The f32 sums of each group of split-K, one after another as batches, after the copies.
  [[nodiscard]] sdk::Matrix partial_sums(int groups) const;
  [[nodiscard]] uint64_t workspace_bytes(const Tactic& tactic) const;

 private:
  Factor place(const sdk::Matrix& source, tile::Order along_k);
  [[nodiscard]] int passed_tiles(const Tactic& tactic) const;

  Shape shape_;
  bool in_place_;
  void* workspace_;
};

}  // namespace aicf::tensor_core
