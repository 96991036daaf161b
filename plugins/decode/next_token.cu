// aicf.next_token in two kernels. In the first, each warp sums up a group of one row's tokens. In
// the second, one block chooses a row's token.
#include "draw.cuh"
#include "gpu.cuh"

namespace aicf::decode {
namespace {

constexpr int kSummaryWarps = 4;

/// A byte for each of a lane's tokens.
AICF_DEVICE uint64_t load_seen(const Matrix& seen, int64_t row, uint32_t first) {
  const auto bytes = span_of<const uint8_t>(seen, row);
  if (tile::is_whole_vector<kPerLane>(bytes, first)) {
    return *reinterpret_cast<const uint64_t*>(bytes.data + first);
  }
  uint64_t word = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    if (bytes.holds(first + i)) word |= uint64_t{bytes.data[(first + i) * bytes.stride]} << 8 * i;
  }
  return word;
}

template <class T>
__global__ void __launch_bounds__(32 * kSummaryWarps)
    summarise(const __grid_constant__ Choice choice) {
  const uint32_t blocks_in_row = sdk::ceil_div(choice.groups, kSummaryWarps);
  const int64_t row = blockIdx.x / blocks_in_row;
  const uint32_t group = blockIdx.x % blocks_in_row * kSummaryWarps + threadIdx.x / 32;
  const uint32_t first = group * kGroup + threadIdx.x % 32 * kPerLane;
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (group >= choice.groups) return;

  const auto logits = tile::load_or_gather<kPerLane>(span_of<const T>(choice.logits, row), first);
  const uint64_t seen = is_given(choice.seen) ? load_seen(choice.seen, row, first) : 0;
  Floats noise{};
  if (is_given(choice.noise)) {
    noise = tile::load_or_gather<kPerLane>(span_of<const float>(choice.noise, row), first);
  }
  const Floats scores = Floats::of([&](int i) {
    float score = logits[i];
    if ((seen >> 8 * i & 0xFF) != 0) score *= score < 0 ? choice.penalty : choice.inverse_penalty;
    // Never fused with a later subtraction, since the second kernel sees the rounded product.
    score = __fmul_rn(score, choice.inverse_temperature);
    return first + i < static_cast<uint32_t>(choice.logits.columns) ? score : -INFINITY;
  });
  if (choice.scores != nullptr && first < choice.pitch) {
    tile::store_aligned(choice.scores + row * choice.pitch + first, scores);
  }

  // The padding comes after every token, so it never wins a tie.
  const float largest_of_lane = tile::fold(engine::Max(), scores);
  uint32_t token = first;
#pragma unroll
  for (int i = kPerLane - 1; i >= 0; --i) {
    if (scores[i] == largest_of_lane || isnan(scores[i])) token = first + i;
  }
  Summary summary{largest_in_warp(ranked(largest_of_lane, token)), 0, 0};
  if (is_given(choice.noise)) {
    const float largest = value_in(summary.best);
    const Kept all = Kept::from(-INFINITY);
    summary.drawn = largest_in_warp(best_draw(scores, noise, first, largest, all));
    summary.mass = sum_of_warp(kept_mass(scores, first, largest, all));
  }
  if (threadIdx.x % 32 == 0) choice.summaries[row * choice.groups + group] = summary;
}

__global__ void __launch_bounds__(kMostThreads) choose(const __grid_constant__ Choice choice) {
  __shared__ alignas(16) uint32_t bins[Draw::kBins];
  tile::let_next_kernel_start();
  if (choice.top_k != 0) {
    for (unsigned bin = threadIdx.x; bin < Draw::kBins; bin += blockDim.x) bins[bin] = 0;
    __syncthreads();
  }
  tile::wait_for_earlier_kernels();
  uint64_t best = 0;
  for (uint32_t group = threadIdx.x; group < choice.groups; group += blockDim.x) {
    best = larger(best, choice.summaries[int64_t{blockIdx.x} * choice.groups + group].best);
  }
  BlockTally block;
  best = block.largest(best);
  uint32_t token = index_in(best);
  if (is_given(choice.noise) && isfinite(value_in(best))) {
    token = Draw(choice, block, value_in(best)).token(bins);
  }
  if (threadIdx.x == 0) element<int64_t>(choice.token, blockIdx.x) = token;
}

/// The workspace holds the scores and then the summaries. It follows from the problem alone, which
/// holds whether each attribute is at its default.
struct Layout {
  int64_t rows, groups, pitch;
  int64_t scores = 0;

  explicit Layout(const Call& call)
      : rows(call.input(NextToken::kLogits).shape[0]),
        groups(sdk::ceil_div(call.input(NextToken::kLogits).shape[1], kGroup)),
        pitch(sdk::round_up(call.input(NextToken::kLogits).shape[1], kPerLane)) {
    const auto attr = call.attr<NextToken::Attr>();
    if (call.optional_input(NextToken::kNoise) == nullptr) return;
    if (attr.top_k != 0 || attr.top_p != 1) scores = rows * pitch;
  }
};

struct NextTokenKernels {
  template <class T>
  static void load() {
    sdk::load_kernel(summarise<T>);
    sdk::load_kernel(choose);
  }

  template <class T>
  static void launch(const Call& call) {
    const NextToken view = NextToken::of(call);
    const Layout layout(call);
    auto* const workspace = static_cast<float*>(call.workspace());
    // On a GPU, PyTorch divides by a number by multiplying with its inverse.
    const Choice choice{.logits = view.logits,
                        .seen = view.seen,
                        .noise = view.noise,
                        .token = view.token,
                        .penalty = static_cast<float>(view.attr.penalty),
                        .inverse_penalty = static_cast<float>(1 / view.attr.penalty),
                        .inverse_temperature = static_cast<float>(1 / view.attr.temperature),
                        .top_p = static_cast<float>(view.attr.top_p),
                        .top_k = static_cast<uint32_t>(view.attr.top_k),
                        .groups = static_cast<uint32_t>(layout.groups),
                        .pitch = static_cast<uint32_t>(layout.pitch),
                        .scores = layout.scores != 0 ? workspace : nullptr,
                        .summaries = reinterpret_cast<Summary*>(workspace + layout.scores)};
    sdk::launch_kernel(
        call, summarise<T>,
        {.grid = engine::grid_of(layout.rows * sdk::ceil_div(layout.groups, kSummaryWarps)),
         .block = 32 * kSummaryWarps,
         .overlap = true},
        choice);
    sdk::launch_kernel(call, choose,
                       {.grid = engine::grid_of(layout.rows),
                        .block = threads_for(layout.groups * (layout.scores != 0 ? 32 : 1)),
                        .overlap = true},
                       choice);
  }
};

struct NextTokenOnGpu : OnGpu<NextTokenKernels> {
  [[nodiscard]] uint64_t query_workspace(const Call& call) const override {
    const Layout layout(call);
    return layout.scores * sizeof(float) + layout.rows * layout.groups * sizeof(Summary);
  }
};

}  // namespace

void add_next_token_kernels(sdk::Plugin& plugin) {
  plugin.add<NextTokenOnGpu>(gpu_info<NextToken>("next_token"));
}

}  // namespace aicf::decode
