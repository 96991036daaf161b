// One launch covers the heads of q and then those of k. A thread loads a vector from each half of
// one head, with their cosines and sines, and stores both halves turned.
#include <aicf/engine/launch.cuh>
#include <aicf/engine/loops.hpp>
#include <aicf/tile/overlap.cuh>
#include <aicf/tile/vector.cuh>

#include "rope.hpp"

namespace aicf::rotary {
namespace {

constexpr int kThreads = 128;
constexpr int kWidth = 4;

template <class T>
struct Rotation {
  Heads<const T> q, k, cos, sin;
  Heads<T> q_out, k_out;
  engine::Divisor vectors, heads, tokens;  // in half a head; of q and k together; in a sequence
  int64_t batches, q_heads, half;
};

template <class T>
__global__ void __launch_bounds__(kThreads) rotate(const __grid_constant__ Rotation<T> rotation) {
  const auto vector = rotation.vectors.divide(int64_t{blockIdx.x} * kThreads + threadIdx.x);
  const auto any_head = rotation.heads.divide(vector.quotient);
  const auto token = rotation.tokens.divide(any_head.quotient);
  const bool is_q = any_head.remainder < rotation.q_heads;
  const int64_t head = any_head.remainder - (is_q ? 0 : rotation.q_heads);
  const int64_t at = vector.remainder * kWidth;
  const auto half_of = [&]<class U>(const Heads<U>& heads, int half) {
    U* const start = heads.at(token.quotient, head, token.remainder);
    return tile::Span<U>{start + half * rotation.half * heads.stride, rotation.half, heads.stride};
  };
  tile::let_next_kernel_start();
  tile::wait_for_earlier_kernels();
  if (token.quotient >= rotation.batches) return;

  tile::Vector<T, kWidth> x[2], cos[2], sin[2];
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    x[half] = tile::load_or_gather<kWidth>(half_of(is_q ? rotation.q : rotation.k, half), at);
    cos[half] = tile::load_or_gather<kWidth>(half_of(rotation.cos, half), at);
    sin[half] = tile::load_or_gather<kWidth>(half_of(rotation.sin, half), at);
  }
#pragma unroll
  for (int half = 0; half < 2; ++half) {
    const auto turn = [&](float own, float cosine, float partner, float sine) {
      return own * cosine + (half == 0 ? -partner : partner) * sine;
    };
    tile::store(half_of(is_q ? rotation.q_out : rotation.k_out, half), at,
                tile::map(turn, x[half], cos[half], x[1 - half], sin[half]));
  }
}

struct OnGpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return engine::support_for_floats(call, call.input(kQ), AICF_PRIORITY_TUNED);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    engine::with_float_type(call.input(kQ).dtype, []<class T>(T) { sdk::load_kernel(rotate<T>); });
    return {};
  }

  void launch(const sdk::Call& call) const override {
    const int64_t* shape = call.input(kQ).shape;
    const int64_t heads = shape[1] + call.input(kK).shape[1];
    const int64_t vectors = (shape[3] / 2 + kWidth - 1) / kWidth;
    const int64_t threads = shape[0] * shape[2] * heads * vectors;
    const sdk::LaunchShape launch{.grid = engine::grid_of((threads + kThreads - 1) / kThreads),
                                  .block = kThreads,
                                  .overlap = true};
    engine::with_float_type(call.input(kQ).dtype, [&]<class T>(T) {
      const Rotation<T> rotation{.q = Heads<const T>(call.input(kQ)),
                                 .k = Heads<const T>(call.input(kK)),
                                 .cos = Heads<const T>(call.input(kCos)),
                                 .sin = Heads<const T>(call.input(kSin)),
                                 .q_out = Heads<T>(call.output(kQ)),
                                 .k_out = Heads<T>(call.output(kK)),
                                 .vectors = engine::Divisor(vectors),
                                 .heads = engine::Divisor(heads),
                                 .tokens = engine::Divisor(shape[2]),
                                 .batches = shape[0],
                                 .q_heads = shape[1],
                                 .half = shape[3] / 2};
      sdk::launch_kernel(call, rotate<T>, launch, rotation);
    });
  }
};

}  // namespace

void add_gpu_variant(sdk::Plugin& plugin) {
  plugin.add<OnGpu>({.name = "cuda", .op = kOp, .device = AICF_DEVICE_CUDA, .flags = kFlags});
}

}  // namespace aicf::rotary
