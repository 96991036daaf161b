#include "problem.hpp"

#include <aicf/tile/tma_rules.hpp>

namespace aicf::tensor_core {
namespace {

using tile::Order;

void* offset_by(void* workspace, uint64_t bytes) {
  return reinterpret_cast<void*>(reinterpret_cast<uintptr_t>(workspace) + bytes);
}

std::string input_obstacle(Inputs inputs, const sdk::Gemm& gemm) {
  switch (inputs) {
    case Inputs::kHalf: return sdk::is_half(gemm.a.dtype) ? "" : "needs f16 or bf16 inputs";
    case Inputs::kFp8: return sdk::is_fp8(gemm.a.dtype) ? "" : "needs fp8 inputs";
    default:
      return gemm.a.dtype == AICF_F32 && gemm.attr.allow_tf32 != 0
                 ? ""
                 : "needs f32 inputs and allow_tf32";
  }
}

/// A tile's columns can be as few as 16, but its rows no fewer than 64, and a split kernel writes
/// down columns. So it takes the transposed product, unless that would put a thin side in the rows.
/// The other kernels write along rows.
bool prefers_transposed(const Shape& shape, const sdk::Gemm& gemm) {
  if (shape.strategy == Strategy::kSplit) return gemm.n > 32 || gemm.m <= gemm.n;
  return shape.transposed != is_written_by_columns(gemm.out);
}

sdk::Gemm oriented(const Shape& shape, const sdk::Call& call) {
  sdk::Gemm gemm(call);
  gemm.fold_batches_into_rows();
  if (prefers_transposed(shape, gemm)) gemm.transpose();
  return gemm;
}

bool can_load(const Shape& shape, const sdk::Matrix& matrix, Order order) {
  const int64_t line = order == Order::kRowMajor ? matrix.columns : matrix.rows;
  const bool whole_chunks = line * sdk::dtype_size(matrix.dtype) % 16 == 0;
  return tile::why_no_tma(matrix, order).empty() &&
         (whole_chunks || shape.strategy != Strategy::kMmaSync);
}

/// With 256-byte fetches, wide weights load 2% faster on an H100, and 2 to 3% slower on an H200.
bool gains_by_fetching_ahead(const AicfDeviceInfo& device) {
  return !AICF_HAS_FIELD(AicfDeviceInfo, &device, memory_bandwidth) ||
         device.memory_bandwidth < 4'000'000'000'000;
}

/// Dense rows that TMA can load. All but tiny rows start on 128-byte lines, which it loads fastest.
sdk::Matrix padded_rows(sdk::Matrix matrix) {
  const int size = sdk::dtype_size(matrix.dtype);
  matrix.alignment = AICF_MAX_ALIGNMENT;
  matrix.column_stride = 1;
  matrix.row_stride = sdk::round_up(matrix.columns, (matrix.columns * size > 64 ? 128 : 16) / size);
  if (matrix.batch_stride == 0) {
    matrix.batches = 1;
  } else {
    matrix.batch_stride = matrix.rows * matrix.row_stride;
  }
  return matrix;
}

}  // namespace

std::string name_of(const Shape& shape) {
  constexpr std::array kStrategies{"wgmma_", "pingpong_", "wave_", "split_", "mma_sync_"};
  constexpr std::array kInputs{"", "_tf32", "_fp8"};
  return kStrategies.at(static_cast<size_t>(shape.strategy)) + std::to_string(shape.rows) + "x" +
         std::to_string(shape.columns) + kInputs.at(static_cast<size_t>(shape.inputs)) +
         (shape.transposed ? "_t" : "");
}

std::string obstacle(const Shape& shape, const sdk::Call& call) {
  const int capability = call.device().compute_capability;
  if (shape.strategy == Strategy::kMmaSync && capability < 80) return "needs sm_80 or later";
  if (shape.strategy != Strategy::kMmaSync && capability != 90) return "needs sm_90a";
  const sdk::Gemm gemm(call);
  if (auto reason = input_obstacle(shape.inputs, gemm); !reason.empty()) return reason;
  if (gemm.out.dtype == AICF_F64) return "needs an f16, bf16 or f32 output";
  if (gemm.k == 0) return "needs k above 0";
  if (gemm.groups != 1) return "needs one stride between batches";
  const double small_tiles =
      static_cast<double>(gemm.batches) * sdk::ceil_div(gemm.m, 16) * sdk::ceil_div(gemm.n, 16);
  if (std::max({gemm.m * gemm.batches, gemm.n, gemm.k}) > tile::kMaxLength ||
      small_tiles > tile::kMaxLength) {
    return "needs fewer than 2^31 rows, columns and tiles";
  }
  return "";
}

bool is_written_by_columns(const sdk::Matrix& out) {
  return !out.row_major() && out.column_major();
}

GemmArguments::GemmArguments(const Shape& shape, const sdk::Call& call)
    : gemm(oriented(shape, call)),
      fetches_ahead(gains_by_fetching_ahead(call.device())),
      shape_(shape),
      in_place_(call.in_place()),
      workspace_(call.workspace()) {
  a = place(gemm.a, Order::kRowMajor);
  b = place(gemm.b, Order::kColumnMajor);
}

Factor GemmArguments::place(const sdk::Matrix& source, Order along_k) {
  const bool is_a = along_k == Order::kRowMajor;
  const Order across_k = is_a ? Order::kColumnMajor : Order::kRowMajor;
  const bool may_cross_k = is_a ? shape_.takes_column_major_a() : shape_.takes_row_major_b();
  if (can_load(shape_, source, along_k)) return {source, along_k, false};
  if (may_cross_k && can_load(shape_, source, across_k)) return {source, across_k, false};

  // A copy is fastest in the order that the source has.
  const int64_t stride_across_k = is_a ? source.row_stride : source.column_stride;
  const Order order = may_cross_k && stride_across_k == 1 ? across_k : along_k;
  sdk::Matrix copy = padded_rows(order == Order::kRowMajor ? source : source.transposed());
  copy.data = offset_by(workspace_, repacked_bytes);
  repacked_bytes += sdk::round_up(
      copy.batches * copy.rows * copy.row_stride * sdk::dtype_size(copy.dtype), AICF_MAX_ALIGNMENT);
  return {order == Order::kRowMajor ? copy : copy.transposed(), order, true};
}

bool GemmArguments::has_short_epilogue() const {
  if (gemm.attr.activation == AICF_ACTIVATION_GELU) return false;
  const bool is_wave = shape_.strategy == Strategy::kWave;
  const bool by_columns = is_wave && is_written_by_columns(gemm.out);
  const auto is_in_whole_pieces = [&](const sdk::Matrix& matrix) {
    const sdk::Matrix lines = by_columns ? matrix.transposed() : matrix;
    return sdk::is_half(lines.dtype) && lines.rows_aligned_to(16) && lines.columns % 8 == 0;
  };
  if (gemm.c.present() && !is_in_whole_pieces(gemm.c)) return false;
  if (!is_wave) return gemm.bias.row_stride == 0;
  return is_in_whole_pieces(gemm.out) &&
         (gemm.bias.row_stride == 0 || gemm.bias.column_stride == 0);
}

tile::Schedule<> GemmArguments::schedule(const Tactic& tactic) const {
  constexpr int kBandRows =
      2048;  // about the side of the square that one wave of large tiles covers
  const tile::Extent matrix{static_cast<int>(gemm.m), static_cast<int>(gemm.n)};
  const tile::BandOrder order{
      static_cast<uint32_t>(kBandRows / (shape_.rows * tactic.sharers.rows))};
  tile::Schedule<> result(matrix, static_cast<int>(gemm.batches),
                          {shape_.rows, shape_.columns - tactic.narrowing}, tactic.sharers, order);
  // Stores need 16-byte boundaries, and a factor that is contiguous across K wants whole lines.
  const tile::Extent step{a.order == Order::kRowMajor ? 8 : 64,
                          b.order == Order::kColumnMajor ? 8 : 64};
  if (!in_place_) result.keep_inside(matrix, step);
  return result;
}

StreamK GemmArguments::stream_k(const Tactic& tactic) const {
  StreamK result(schedule(tactic).jobs(), static_cast<int>(sdk::ceil_div(gemm.k, shape_.depth)),
                 tactic.resident_clusters);
  // In ping-pong, one warpgroup's partial sums are passed on behind the other's products.
  const bool is_hidden = shape_.strategy == Strategy::kPingPong;
  if (tactic.stream_k) result.balance(is_hidden ? StreamKCosts{1, 1, 5} : StreamKCosts{6, 3, 6});
  return result;
}

int GemmArguments::passed_tiles(const Tactic& tactic) const {
  if (tactic.relays) return schedule(tactic).jobs() * (tactic.groups - 1) * tactic.cluster_size();
  return tactic.stream_k ? stream_k(tactic).split_jobs() * tactic.cluster_size() : 0;
}

PartialTileSpace GemmArguments::partials(const Tactic& tactic) const {
  const uint64_t sums = sizeof(float) * passed_tiles(tactic) * shape_.rows * shape_.columns;
  return {static_cast<float*>(offset_by(workspace_, repacked_bytes)),
          static_cast<uint64_t*>(offset_by(workspace_, repacked_bytes + sums))};
}

sdk::Matrix GemmArguments::partial_sums(int groups) const {
  const int64_t column_stride = sdk::round_up(gemm.m, 4);
  return {.data = offset_by(workspace_, repacked_bytes),
          .dtype = AICF_F32,
          .rows = gemm.m,
          .columns = gemm.n,
          .batches = gemm.batches * groups,
          .row_stride = 1,
          .column_stride = column_stride,
          .batch_stride = column_stride * gemm.n};
}

uint64_t GemmArguments::workspace_bytes(const Tactic& tactic) const {
  if (tactic.needs_add_groups()) {
    const sdk::Matrix sums = partial_sums(tactic.groups);
    return repacked_bytes + sums.batches * sums.batch_stride * sizeof(float);
  }
  const uint64_t each =
      sizeof(float) * shape_.rows * shape_.columns + sizeof(uint64_t) * shape_.warpgroups * 4;
  return repacked_bytes + each * passed_tiles(tactic);
}

}  // namespace aicf::tensor_core
