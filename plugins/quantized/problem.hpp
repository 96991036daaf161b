// One product of rows and weights, as both kernels take it. Each op of this plugin makes one or
// two.
#pragma once

#include <aicf/sdk/quantized_gemm.hpp>
#include <string>

namespace aicf::quantized {

/// What the weights are. The rows are f16 or bf16, except in the last.
enum class Form { kU4, kFp8, kHalf, kBothFp8 };

/// Each block keeps a table of the experts in shared memory.
constexpr int kMostExperts = 1024;

struct Problem {
  sdk::Matrix a, weight, out;
  sdk::Matrix scales{}, zeros{}, a_scales{}, bias{}, c{};
  sdk::Matrix ends{};  // one row, or absent if there are no experts
  int64_t group = 0;
  int64_t group_rows = 1;
  AicfActivation activation = AICF_ACTIVATION_NONE;
  bool is_tiled = false;
  bool is_constant = false;  // no queued work writes the weight
  /// The weight has 2n rows, and out is the activation of the first n results times the others.
  bool is_gated = false;

  static Problem of_quantized(const sdk::Call& call);
  static Problem of_grouped(const sdk::Call& call);

  [[nodiscard]] int64_t m() const { return out.rows; }
  [[nodiscard]] int64_t n() const { return out.columns; }
  [[nodiscard]] int64_t k() const { return a.columns; }
  [[nodiscard]] int64_t experts() const { return ends.present() ? weight.batches : 0; }
  [[nodiscard]] Form form() const;
  /// Whether each run of so many columns lies within one group.
  [[nodiscard]] bool has_groups_of(int columns) const {
    return !scales.present() || group % columns == 0 || group >= k();
  }
};

/// Why that kernel does not take the problem, or "".
std::string mma_obstacle(const Problem& problem, const AicfDeviceInfo& device);
std::string wgmma_obstacle(const Problem& problem, const AicfDeviceInfo& device);

}  // namespace aicf::quantized
