// Up to 32 rows by 16-bit weights, on sm_90 and later. It is the resident kernel for rows that are
// too many to keep: they pass through the ring beside the weights, once for each unit. All blocks
// read the same rows at about the same time, which L2 serves far faster than memory serves weights.
//
//   weights, rows ──TMA──► ring ──mma.sync──► each warp's sums ─► other warps' epilogue
#include <aicf/sdk/placement.hpp>

#include "kernels.hpp"
#include "loads.hpp"
#include "ring.cuh"
#include "strip.cuh"
#include "unit_epilogue.cuh"

namespace aicf::quantized {
namespace {

using Shape = StreamedShape;

constexpr int kFirstFinisher = (Units::kWarps + 2) * tile::kWarpSize;
constexpr int kLineBytes = 128;
constexpr int kLines = 2 * Shape::kDepth / kLineBytes;  // of each row in a stage
enum NamedBarrier { kSumsWritten = 1, kSumsRead };

using Lines = tile::SharedTile<__nv_fp8_e4m3, kLines * Shape::kMostRows, kLineBytes>;

/// The loads are of [128 bytes of each row, row, along].
struct StreamedArguments {
  tile::TensorLoad<3> weights[kMostParts];
  tile::TensorLoad<3> rows;
  Units units;
  int units_each;
  int m;
  int k;
  int steps;  // of a unit
  int stages;
  int stage_bytes;
  int window;
  bool is_constant;
  UnitOutputs outputs;
};

class Block {
 public:
  AICF_DEVICE explicit Block(const StreamedArguments& arguments)
      : arguments_(arguments),
        first_unit_(blockIdx.x * arguments.units_each),
        end_unit_(min(first_unit_ + arguments.units_each, arguments.units.count)),
        stages_(shared_.take<char>(arguments.stages * arguments.stage_bytes)),
        ring_(shared_, arguments.stages),
        sums_(shared_.take<float>()) {
    ring_.initialise(2, Units::kWarps);
    __syncthreads();
  }

  /// One thread does each of the next two.
  AICF_DEVICE void load_weights() {
    if (!arguments_.is_constant) tile::wait_for_earlier_kernels();
    Window window(ring_, arguments_.window);
    const Units& units = arguments_.units;
#pragma unroll 1
    for (int unit = first_unit_; unit < end_unit_; ++unit) {
      const Strip strips[] = {units.strip(unit, 0), units.strip(unit, 1)};
#pragma unroll 1
      for (int step = 0; step < arguments_.steps; ++step, ring_.advance()) {
        window.make_room();
        ring_.wait_until_empty();
        ring_.full().arrive_and_expect(units.strips * arguments_.weights[0].bytes);
#pragma unroll
        for (int i = 0; i < 2; ++i) {
          if (i == units.strips) break;
          arguments_.weights[strips[i].part].load<tile::Reuse::kOnce>(
              lines_at(i * Shape::kStripBytes), {step * kLines, strips[i].row, 0}, ring_.full());
        }
      }
    }
  }

  AICF_DEVICE void load_rows() {
    arguments_.rows.map.prefetch();
    tile::wait_for_earlier_kernels();
    tile::let_next_kernel_start();
#pragma unroll 1
    for (int unit = first_unit_; unit < end_unit_; ++unit) {
#pragma unroll 1
      for (int step = 0; step < arguments_.steps; ++step, ring_.advance()) {
        ring_.wait_until_empty();
        ring_.full().arrive_and_expect(arguments_.rows.bytes);
        arguments_.rows.load(lines_at(rows_offset()), {step * kLines, 0, 0}, ring_.full());
      }
    }
  }

  /// Each warp takes 32 columns of a stage. A missing strip or octet of rows repeats the last.
  template <class T>
  AICF_DEVICE void multiply() {
    constexpr int kOctets = Shape::kMostRows / 8;
    constexpr tile::TileLayout kLayout = Lines::layout();
    const int lane = tile::lane_index();
    const int warp = tile::warp_index();
    const int octets = sdk::ceil_div(arguments_.m, 8);
    const int last_strip = (arguments_.units.strips - 1) * Shape::kStripBytes;
    const auto own_weights = [&](int half) {
      return kLayout.offset(warp / 2 * Units::kRows + lane % 16,
                            warp % 2 * 64 + half * 32 + lane / 16 * 16);
    };
    const int own_rows = rows_offset() + kLayout.offset(warp / 2 * 8 * octets + lane % 8,
                                                        warp % 2 * 64 + lane / 8 * 16);
#pragma unroll 1
    for (int unit = first_unit_; unit < end_unit_; ++unit) {
      float sums[2][kOctets][4] = {};
#pragma unroll 1
      for (int step = 0; step < arguments_.steps; ++step, ring_.advance()) {
        ring_.wait_until_full();
        if (step * Shape::kDepth + 32 * warp < arguments_.k) {
          const char* stage = stages_ + ring_.index * arguments_.stage_bytes;
          tile::mma::Fragment weights[4];
#pragma unroll
          for (int i = 0; i < 4; ++i) {
            weights[i] = tile::mma::load_lines(stage + i / 2 * last_strip + own_weights(i % 2));
          }
#pragma unroll
          for (int octet = 0; octet < kOctets; ++octet) {
            const tile::mma::Fragment rows =
                tile::mma::load_lines(stage + own_rows + min(octet, octets - 1) * 8 * kLineBytes);
#pragma unroll
            for (int i = 0; i < 4; ++i) {
              tile::mma::add_product(sums[i / 2][octet], weights[i].quarters,
                                     rows.quarters + i % 2 * 2, static_cast<T*>(nullptr));
            }
          }
        }
        __syncwarp();
        ring_.empty().arrive(lane == 0);
      }
      if (unit > first_unit_) tile::sync_threads(kSumsRead, meeting());
#pragma unroll
      for (int i = 0; i < 2 * kOctets; ++i) {
        if (i / kOctets == arguments_.units.strips) break;
        leave_sums<Units::kWarps>(sums[i / kOctets][i % kOctets],
                                  sums_ + i / kOctets * arguments_.m * sums_pitch(Units::kWarps),
                                  i % kOctets * 8, arguments_.m);
      }
      arrive(kSumsWritten);
    }
  }

  template <class T>
  AICF_DEVICE void finish() const {
    UnitEpilogue<T> epilogue(arguments_.outputs, arguments_.units, arguments_.m,
                             threadIdx.x - kFirstFinisher);
    tile::wait_for_earlier_kernels();
#pragma unroll 1
    for (int unit = first_unit_; unit < end_unit_; ++unit) {
      epilogue.begin(unit, unit + 1);
      tile::sync_threads(kSumsWritten, meeting());
      epilogue.template finish<Units::kWarps>(sums_, arguments_.m);
      if (unit + 1 < end_unit_) arrive(kSumsRead);
    }
  }

 private:
  /// All threads but the loaders'.
  static AICF_DEVICE int meeting() { return blockDim.x - 2 * tile::kWarpSize; }
  static AICF_DEVICE void arrive(NamedBarrier barrier) {
    asm volatile("bar.arrive %0, %1;" ::"r"(int{barrier}), "r"(meeting()) : "memory");
  }
  AICF_DEVICE int rows_offset() const { return arguments_.units.strips * Shape::kStripBytes; }
  AICF_DEVICE Lines& lines_at(int offset) const {
    return *reinterpret_cast<Lines*>(stages_ + ring_.index * arguments_.stage_bytes + offset);
  }

  const StreamedArguments& arguments_;
  int first_unit_;
  int end_unit_;
  tile::SharedMemory shared_;
  char* stages_;
  Ring ring_;
  float* sums_;
};

template <class T>
__global__ void __launch_bounds__(kFirstFinisher + Shape::kMostRows * Units::kRows, 1)
    streamed(const __grid_constant__ StreamedArguments arguments) {
  Block block(arguments);
  const int warp = tile::warp_index();
  if (warp < Units::kWarps) {
    block.multiply<T>();
  } else if (warp >= Units::kWarps + 2) {
    block.finish<T>();
  } else if (tile::elect_one_lane()) {
    warp == Units::kWarps ? block.load_weights() : block.load_rows();
  }
}

auto kernel_for(const Problem& problem) -> void (*)(StreamedArguments) {
  return problem.a.dtype == AICF_BF16 ? streamed<__nv_bfloat16> : streamed<__half>;
}

}  // namespace

bool load_kernel(const sdk::Call& call, const Problem& problem, const StreamedShape& /*shape*/) {
  sdk::load_kernel(kernel_for(problem), call.device().shared_memory_per_block);
  return true;
}

void launch(const sdk::Call& call, const Problem& problem, const StreamedShape& shape) {
  const auto weight = [&](int index) {
    const sdk::Matrix own = problem.part(index).weight;
    return own.present() ? load_by_lines<Lines>(own, kLines, Units::kRows) : tile::TensorLoad<3>{};
  };
  const Units units = shape.units(problem);
  const int m = static_cast<int>(problem.m());
  const int blocks = sdk::ceil_div(units.count, shape.units_each);
  const StreamedArguments arguments{
      .weights = {weight(0), weight(1), weight(2)},
      .rows = load_by_lines<Lines>(problem.a, kLines, sdk::round_up(m, 8)),
      .units = units,
      .units_each = shape.units_each,
      .m = m,
      .k = static_cast<int>(problem.k()),
      .steps = static_cast<int>(sdk::ceil_div(problem.k(), Shape::kDepth)),
      .stages = shape.stages,
      .stage_bytes = shape.stage_bytes(problem),
      .window = Window::size(call.device(), /*bytes_of_sm=*/60 << 10,
                             blocks * units.strips * Shape::kStripBytes, shape.stages),
      .is_constant = problem.is_constant,
      .outputs = UnitOutputs(problem)};
  sdk::launch_kernel(
      call, kernel_for(problem),
      {.grid = unsigned(blocks),
       .block = unsigned(kFirstFinisher + sdk::round_up(m * Units::kRows, tile::kWarpSize)),
       .shared_bytes =
           sdk::shared_bytes_to_spread(call.device(), blocks, shape.shared_bytes(problem)),
       .overlap = true},
      arguments);
}

}  // namespace aicf::quantized
