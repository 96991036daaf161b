// aicf.next_token in two kernels. In the first, each warp sums up a group of one row's tokens. In
// the second, one block chooses a row's token.
#include "draw.cuh"
#include "gpu.cuh"

namespace aicf::decode {
namespace {

constexpr int kSummaryWarps = 4;

template <class T>
__global__ void __launch_bounds__(32 * kSummaryWarps)
    summarise(const __grid_constant__ Choice choice) {
  const int64_t index = int64_t{blockIdx.x} * kSummaryWarps + threadIdx.x / 32;
  const int64_t row = index / choice.groups;
  const uint32_t first = static_cast<uint32_t>(index % choice.groups) * kGroup + threadIdx.x % 32;
  const auto count = static_cast<uint32_t>(choice.logits.columns);
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (row >= choice.logits.rows) return;

  // A lane past the end loads the last token again, so that no load waits for a branch.
  const auto token_at = [&](int i) { return min(first + 32 * i, count - 1); };
  float scores[kPerLane];
  float noise[kPerLane] = {};
  uint8_t seen[kPerLane] = {};
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    scores[i] = tile::load_element(&element<const T>(choice.logits, token_at(i), row));
  }
  if (is_given(choice.seen)) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) seen[i] = element<uint8_t>(choice.seen, token_at(i), row);
  }
  if (is_given(choice.noise)) {
#pragma unroll
    for (int i = 0; i < kPerLane; ++i) noise[i] = element<float>(choice.noise, token_at(i), row);
  }

  uint64_t best = 0;
#pragma unroll
  for (int i = 0; i < kPerLane; ++i) {
    const uint32_t token = first + 32 * i;
    if (seen[i] != 0) scores[i] *= scores[i] < 0 ? choice.penalty : choice.inverse_penalty;
    // Never fused with a later subtraction, since the second kernel sees the rounded product.
    scores[i] = token < count ? __fmul_rn(scores[i], choice.inverse_temperature) : -INFINITY;
    if (token >= count) continue;
    best = larger(best, ranked(scores[i], token));
    if (choice.scores != nullptr) choice.scores[row * count + token] = scores[i];
  }
  best = largest_in_warp(best);
  Tally tally;
  if (is_given(choice.noise)) {
    add_tokens(tally, scores, noise, first, value_in(best));
    tally = tally_of_warp(tally);
  }
  if (threadIdx.x % 32 == 0) choice.summaries[index] = {best, tally.rank, tally.mass};
}

__global__ void __launch_bounds__(kMostThreads) choose(const __grid_constant__ Choice choice) {
  __shared__ uint32_t bins[Draw::kBins];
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

/// By the problem alone, which holds whether each attribute is at its default.
bool keeps_scores(const Call& call) {
  const auto attr = call.attr<NextToken::Attr>();
  return call.optional_input(NextToken::kNoise) != nullptr && (attr.top_k != 0 || attr.top_p != 1);
}

struct NextTokenKernels {
  template <class T>
  static void load() {
    sdk::load_kernel(summarise<T>);
    sdk::load_kernel(choose);
  }

  template <class T>
  static void launch(const Call& call) {
    const NextToken view = NextToken::of(call);
    const int64_t rows = view.logits.rows;
    const int64_t groups = sdk::ceil_div(view.logits.columns, kGroup);
    auto* const summaries = static_cast<Summary*>(call.workspace());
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
                        .groups = static_cast<uint32_t>(groups),
                        .summaries = summaries,
                        .scores = keeps_scores(call)
                                      ? reinterpret_cast<float*>(summaries + rows * groups)
                                      : nullptr};
    sdk::launch_kernel(call, summarise<T>,
                       {.grid = engine::grid_of(sdk::ceil_div(rows * groups, kSummaryWarps)),
                        .block = 32 * kSummaryWarps,
                        .overlap = true},
                       choice);
    sdk::launch_kernel(call, choose,
                       {.grid = engine::grid_of(rows),
                        .block = threads_for(choice.scores != nullptr ? 32 * groups : groups),
                        .overlap = true},
                       choice);
  }
};

struct NextTokenOnGpu : OnGpu<NextTokenKernels> {
  [[nodiscard]] uint64_t query_workspace(const Call& call) const override {
    const int64_t* shape = call.input(NextToken::kLogits).shape;
    return shape[0] * (sdk::ceil_div(shape[1], kGroup) * sizeof(Summary) +
                       (keeps_scores(call) ? shape[1] * sizeof(float) : 0));
  }
};

}  // namespace

void add_next_token_kernels(sdk::Plugin& plugin) {
  plugin.add<NextTokenOnGpu>(gpu_info<NextToken>("next_token"));
}

}  // namespace aicf::decode
