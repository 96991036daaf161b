#include "problem.hpp"

#include <aicf/tile/tma_rules.hpp>
#include <limits>

#include "units.hpp"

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
bool is_too_large(const Problem& problem, const Part& part) {
  constexpr int64_t kMost = int64_t{1} << 28;
  int64_t largest = std::max({problem.m(), problem.weight_rows(), problem.k()});
  for (const sdk::Matrix* matrix : {&part.scales, &part.zeros, &problem.a_scales}) {
    largest = std::max({largest, std::abs(matrix->row_stride), std::abs(matrix->column_stride)});
  }
  if (largest > kMost) return true;
  // A column's group comes from a product with a 32-bit reciprocal.
  if (problem.scales.columns > 1 && problem.k() * problem.group > int64_t{1} << 36) return true;
  return (problem.m() / 8 + problem.experts() + 1) * (problem.weight_rows() / 32 + 1) > kMost;
}

std::string part_obstacle(const Problem& problem, const Part& part) {
  if (part.scales.dtype == AICF_F64 || part.bias.dtype == AICF_F64) return "takes no f64";
  if (part.scales.dtype != problem.scales.dtype) return "needs all scales in one dtype";
  if (is_too_large(problem, part)) return "has 32-bit positions, which this problem exceeds";
  const bool is_u4 = problem.form() == Form::kU4;
  const bool has_neighbour = problem.second.weight.present() || (is_u4 && problem.is_gated);
  if (has_neighbour && (part.weight.rows % 16 != 0 || problem.n() % 16 != 0)) {
    return "needs a multiple of 16 rows in each of several weights, and in each half of a gated "
           "one";
  }
  if (is_u4) {
    if (!problem.is_tiled) return "needs u4 weights packed as u4_tiles";
    if (part.weight.alignment < 16) return "needs a weight that is aligned to 16 bytes";
    return sdk::is_half(part.scales.dtype) ? "" : "needs u4 weights' scales in f16 or bf16";
  }
  if (part.zeros.present()) return "takes zeros only with u4 weights";
  if (part.weight.row_stride != problem.weight.row_stride) return "needs weights of one stride";
  const std::string reason = tile::why_no_tma(part.weight, tile::Order::kRowMajor);
  return reason.empty() ? "" : "cannot stream the weight: " + reason;
}

/// The first part's obstacle that `find` names.
template <class Find>
std::string in_any_part(const Problem& problem, Find find) {
  for (int index = 0; index < kMostParts && problem.part(index).weight.present(); ++index) {
    if (std::string reason = find(problem, problem.part(index)); !reason.empty()) return reason;
  }
  return "";
}

std::string common_obstacle(const Problem& problem) {
  if (problem.form() != Form::kBothFp8 && !sdk::is_half(problem.a.dtype)) {
    return "needs rows in f16 or bf16, or in fp8 with fp8 weights";
  }
  if (problem.out.dtype == AICF_F64 || problem.c.dtype == AICF_F64) return "takes no f64";
  if (problem.k() == 0 || problem.weight.batches == 0) return "needs a weight that is not empty";
  if (problem.experts() > kMostExperts) return base::cat("takes up to ", kMostExperts, " experts");
  if (auto reason = in_any_part(problem, part_obstacle); !reason.empty()) return reason;
  if (const auto reason = tile::why_no_tma(problem.a, tile::Order::kRowMajor); !reason.empty()) {
    return "cannot stream the rows: " + reason;
  }
  return problem.has_groups_of(32) ? "" : "needs groups of a multiple of 32 columns, or whole rows";
}

/// The resident kernel copies scales as they are, without a look at them.
std::string part_obstacle_to_units(const Problem& problem, const Part& part) {
  if (part.bias.present() && (part.bias.dtype != problem.a.dtype || part.bias.row_stride != 0 ||
                              part.bias.column_stride != 1)) {
    return "needs a bias that is a dense vector of the rows' dtype";
  }
  if (problem.form() != Form::kU4) {
    if (part.weight.row_stride == 0) return "needs a weight of several rows";
    if (problem.k() * sdk::dtype_size(part.weight.dtype) % 128 != 0) {
      return "needs weight rows of a multiple of 128 bytes";
    }
    return !part.scales.present() || part.scales.dtype == AICF_F32
               ? ""
               : "needs fp8 weights' scales in f32";
  }
  if (part.zeros.present() != problem.zeros.present()) return "needs zeros for all weights or none";
  const auto is_by_rows = [](const sdk::Matrix& table) {
    return !table.present() || table.transposed().rows_aligned_to(16);
  };
  return problem.group_rows == 1 && part.weight.rows % 16 == 0 && is_by_rows(part.scales) &&
                 is_by_rows(part.zeros)
             ? ""
             : "needs the scales and zeros of each 16 rows of a u4 weight in aligned pieces";
}

/// For the resident and the streamed kernel.
std::string obstacle_to_units(const Problem& problem, const AicfDeviceInfo& device, int most_rows) {
  if (device.compute_capability < 90) return "needs sm_90 or later";
  if (problem.m() > most_rows) return base::cat("takes up to ", most_rows, " rows");
  if (auto reason = mma_obstacle(problem, device); !reason.empty()) return reason;
  if (problem.out.dtype != problem.a.dtype ||
      (problem.c.present() && problem.c.dtype != problem.a.dtype)) {
    return "needs the output and c in the rows' dtype";
  }
  return in_any_part(problem, part_obstacle_to_units);
}

}  // namespace

bool are_constant(const sdk::Call& call, std::initializer_list<uint32_t> inputs) {
  return std::ranges::all_of(inputs, [&](uint32_t input) {
    return call.optional_input(input) == nullptr || call.is_constant(input);
  });
}

Problem Problem::of_quantized(const sdk::Call& call) {
  Problem problem = from(sdk::QuantizedGemm::of_quantized(call));
  problem.is_constant = are_constant(
      call, {AICF_GEMM_QUANTIZED_WEIGHT, AICF_GEMM_QUANTIZED_SCALES, AICF_GEMM_QUANTIZED_ZEROS});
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

PartStarts Problem::part_starts() const {
  constexpr int kNever = std::numeric_limits<int>::max();
  return {second.weight.present() ? static_cast<int>(weight.rows) : kNever,
          third.weight.present() ? static_cast<int>(weight.rows + second.weight.rows) : kNever};
}

std::string resident_obstacle(const Problem& problem, const AicfDeviceInfo& device) {
  if (problem.gain.present() && !problem.gain.values.rows_aligned_to(16))
    return "needs a dense, aligned gain";
  return obstacle_to_units(problem, device, ResidentShape::kMostRows);
}

std::string streamed_obstacle(const Problem& problem, const AicfDeviceInfo& device) {
  if (problem.form() != Form::kHalf) return "needs weights in f16 or bf16";
  if (problem.m() > 1 && problem.a.row_stride == 0) return "needs rows that do not repeat";
  return obstacle_to_units(problem, device, StreamedShape::kMostRows);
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
