// One product of rows and weights, as the kernels take it. Each op of this plugin makes one or
// two.
#pragma once

#include <aicf/sdk/decode_step.hpp>
#include <aicf/sdk/quantized_gemm.hpp>
#include <string>

namespace aicf::quantized {

/// What the weights are. The rows are f16 or bf16, except in the last.
enum class Form { kU4, kFp8, kHalf, kBothFp8 };

/// Each block keeps a table of the experts in shared memory.
constexpr int kMostExperts = 1024;

/// Weights that lie apart, such as those of q, k and v, count as one below the other.
constexpr int kMostParts = 3;

struct Part {
  sdk::Matrix weight{}, scales{}, zeros{}, bias{};
};

/// The rows at which the second and the third part start.
struct PartStarts {
  [[nodiscard]] AICF_HOST_DEVICE int part_of(int row) const {
    return row >= third ? 2 : row >= second ? 1 : 0;
  }
  [[nodiscard]] AICF_HOST_DEVICE int of(int part) const {
    return part == 2 ? third : part == 1 ? second : 0;
  }

  int second;
  int third;
};

struct Problem {
  sdk::Matrix a, weight, out;
  sdk::Matrix scales{}, zeros{}, a_scales{}, bias{}, c{};
  sdk::Matrix ends{};  // one row, or absent if there are no experts
  int64_t group = 0;
  int64_t group_rows = 1;
  AicfActivation activation = AICF_ACTIVATION_NONE;
  bool is_tiled = false;
  bool is_constant = false;  // no queued work writes a weight, its scales or its zeros
  /// The weight has 2n rows, and out is the activation of the first n results times the others.
  bool is_gated = false;
  Part second{}, third{};  // not for the wgmma kernel
  /// Only for the resident kernel, which normalises the rows of a first.
  sdk::decode::Gain gain{};
  /// For that and the streamed one. The parts are q, k and v, which are rotated whole, and stored
  /// in place of the output.
  sdk::decode::Heads heads{};

  static Problem of_quantized(const sdk::Call& call);
  static Problem of_grouped(const sdk::Call& call);

  [[nodiscard]] int64_t m() const { return out.rows; }
  [[nodiscard]] int64_t n() const { return out.columns; }
  [[nodiscard]] int64_t k() const { return a.columns; }
  [[nodiscard]] int64_t experts() const { return ends.present() ? weight.batches : 0; }
  [[nodiscard]] Form form() const;
  [[nodiscard]] Part part(int index) const {
    return index == 0 ? Part{weight, scales, zeros, bias} : index == 1 ? second : third;
  }
  [[nodiscard]] PartStarts part_starts() const;
  /// Of all parts, in one expert.
  [[nodiscard]] int64_t weight_rows() const { return is_gated ? 2 * n() : n(); }
  /// Whether each run of so many columns lies within one group.
  [[nodiscard]] bool has_groups_of(int columns) const {
    return !scales.present() || group % columns == 0 || group >= k();
  }
};

/// Whether the caller has promised that of each of these inputs that is present.
bool are_constant(const sdk::Call& call, std::initializer_list<uint32_t> inputs);

/// Why that kernel does not take the problem, or "".
std::string resident_obstacle(const Problem& problem, const AicfDeviceInfo& device);
std::string streamed_obstacle(const Problem& problem, const AicfDeviceInfo& device);
std::string mma_obstacle(const Problem& problem, const AicfDeviceInfo& device);
std::string wgmma_obstacle(const Problem& problem, const AicfDeviceInfo& device);

}  // namespace aicf::quantized
