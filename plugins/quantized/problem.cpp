#include "problem.hpp"

#include <aicf/tile/tma_rules.hpp>

namespace aicf::quantized {
namespace {

Problem from(const sdk::QuantizedGemm& gemm) {
  return {.a = gemm.a,
          .weight = gemm.weight,
          .out = gemm.out,
          .scales = gemm.scales,
          .zeros = gemm.zeros,
          .a_scales = gemm.a_scales,
          .bias = gemm.bias,
          .c = gemm.c,
          .group = gemm.group,
          .group_rows = gemm.group_rows,
          .activation = gemm.activation,
          .is_tiled = gemm.is_tiled};
}

/// Positions, counts of jobs and the strides of scales are 32-bit, with room for sums.
bool is_too_large(const Problem& problem) {
  constexpr int64_t kMost = int64_t{1} << 28;
  int64_t largest = std::max({problem.m(), problem.weight.rows, problem.k()});
  for (const sdk::Matrix* matrix : {&problem.scales, &problem.zeros, &problem.a_scales}) {
    largest = std::max({largest, std::abs(matrix->row_stride), std::abs(matrix->column_stride)});
  }
  if (largest > kMost) return true;
  // A column's group comes from a product with a 32-bit reciprocal.
  if (problem.scales.columns > 1 && problem.k() * problem.group > int64_t{1} << 36) return true;
  return (problem.m() / 8 + problem.experts() + 1) * (problem.weight.rows / 32 + 1) > kMost;
}

std::string common_obstacle(const Problem& problem) {
  const Form form = problem.form();
  if (form != Form::kBothFp8 && !sdk::is_half(problem.a.dtype)) {
    return "needs rows in f16 or bf16, or in fp8 with fp8 weights";
  }
  for (const sdk::Matrix* matrix : {&problem.out, &problem.scales, &problem.bias, &problem.c}) {
    if (matrix->dtype == AICF_F64) return "takes no f64";
  }
  if (problem.k() == 0 || problem.weight.batches == 0) return "needs a weight that is not empty";
  if (problem.experts() > kMostExperts) return base::cat("takes up to ", kMostExperts, " experts");
  if (is_too_large(problem)) return "has 32-bit positions, which this problem exceeds";
  if (form == Form::kU4) {
    if (!problem.is_tiled) return "needs u4 weights packed as u4_tiles";
    if (problem.weight.alignment < 16) return "needs a weight that is aligned to 16 bytes";
    if (!sdk::is_half(problem.scales.dtype)) return "needs u4 weights' scales in f16 or bf16";
    if (problem.is_gated && problem.n() % sdk::U4Tiles::kRows != 0) {
      return "needs a multiple of 16 rows in each half of a gated u4 weight";
    }
  } else {
    if (problem.zeros.present()) return "takes zeros only with u4 weights";
    if (const auto reason = tile::why_no_tma(problem.weight, tile::Order::kRowMajor);
        !reason.empty()) {
      return "cannot stream the weight: " + reason;
    }
  }
  if (const auto reason = tile::why_no_tma(problem.a, tile::Order::kRowMajor); !reason.empty()) {
    return "cannot stream the rows: " + reason;
  }
  return problem.has_groups_of(32) ? "" : "needs groups of a multiple of 32 columns, or whole rows";
}

}  // namespace

Problem Problem::of_quantized(const sdk::Call& call) {
  Problem problem = from(sdk::QuantizedGemm::of_quantized(call));
  problem.is_constant = call.is_constant(AICF_GEMM_QUANTIZED_WEIGHT);
  return problem;
}

Problem Problem::of_grouped(const sdk::Call& call) {
  Problem problem = from(sdk::QuantizedGemm::of_grouped(call));
  problem.ends = sdk::Matrix::of(call.input(AICF_GEMM_GROUPED_ENDS));
  return problem;
}

Form Problem::form() const {
  if (weight.dtype == AICF_U4) return Form::kU4;
  if (weight.dtype != AICF_F8E4M3) return Form::kHalf;
  return a.dtype == AICF_F8E4M3 ? Form::kBothFp8 : Form::kFp8;
}

std::string mma_obstacle(const Problem& problem, const AicfDeviceInfo& device) {
  if (device.compute_capability < 80) return "needs sm_80 or later";
  if (problem.a.dtype == AICF_F8E4M3) return "needs rows in f16 or bf16";
  if (auto reason = common_obstacle(problem); !reason.empty()) return reason;
  const bool is_fp8 = problem.form() == Form::kFp8;
  if (problem.k() % (is_fp8 ? 16 : 8) != 0) return "needs rows of a multiple of 16 bytes";
  if (is_fp8 && !problem.has_groups_of(128)) {
    return "needs fp8 groups of a multiple of 128 columns, or whole rows";
  }
  return "";
}

std::string wgmma_obstacle(const Problem& problem, const AicfDeviceInfo& device) {
  if (device.compute_capability != 90) return "needs sm_90a";
  if (auto reason = common_obstacle(problem); !reason.empty()) return reason;
  const bool has_blocks =
      problem.has_groups_of(128) && (problem.group_rows % 128 == 0 || problem.scales.rows == 1);
  if (problem.form() == Form::kBothFp8 && !has_blocks) {
    return "needs blocks of 128 by 128 weights, or multiples of that, when the rows are fp8";
  }
  return "";
}

}  // namespace aicf::quantized
