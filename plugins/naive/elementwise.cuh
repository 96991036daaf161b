// Elementwise ops: a thread for each element.
#pragma once

#include <aicf/sdk/activation.hpp>
#include <aicf/sdk/cast.hpp>

#include "operand.cuh"

namespace aicf::naive {

enum class Combine { kNone, kAdd, kSub, kMul };

/// out = activation(a combine b). With neither it is a cast.
struct Map {
  Operand out, a, b;
  Combine combine;
  AicfActivation activation;

  template <class T>
  __device__ void apply(int64_t out_offset, int64_t a_offset, int64_t b_offset) const {
    T value = a.load<T>(a_offset);
    if (combine != Combine::kNone) {
      const T other = b.load<T>(b_offset);
      value = combine == Combine::kAdd   ? value + other
              : combine == Combine::kSub ? value - other
                                         : value * other;
    }
    out.store(out_offset, sdk::activate(activation, value));
  }
};

constexpr int kMapThreads = 256;

__device__ inline int64_t first_element() {
  return int64_t{blockIdx.x} * kMapThreads + threadIdx.x;
}
__device__ inline int64_t element_step() { return int64_t{gridDim.x} * kMapThreads; }

template <class T>
__global__ void map_strided(Map map, const __grid_constant__ Loops<3> loops) {
  for (int64_t i = first_element(); i < loops.count; i += element_step()) {
    const auto offsets = loops.offsets(i);
    map.apply<T>(offsets.of[0], offsets.of[1], offsets.of[2]);
  }
}

/// Its parameters are small, which makes it cheaper to launch.
__global__ void map_dense(Map map, int64_t count) {
  for (int64_t i = first_element(); i < count; i += element_step()) map.apply<float>(i, i, i);
}

class Elementwise : public Fallback<decltype(map_strided<float>)> {
 public:
  Elementwise(Combine combine, AicfActivation activation)
      : Fallback(map_strided<float>, map_strided<double>),
        combine_(combine),
        activation_(activation) {}

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    if (!is_dense(call)) return Fallback::prepare(call);
    sdk::load_kernel(map_dense);
    return {};
  }

  void launch(const sdk::Call& call) const override {
    const TensorDesc& out = call.output();
    const TensorDesc& a = call.input(0);
    const TensorDesc* b = call.optional_input(1);
    Map map{Operand::of(&out), Operand::of(&a), Operand::of(b), combine_, activation_};
    if (activation_ == AICF_ACTIVATION_GELU) {
      map.activation = sdk::gelu_activation(call.attr<AicfGeluAttr>());
    }
    const int64_t count = sdk::element_count(out);
    const sdk::LaunchShape shape{grid_for(sdk::ceil_div(count, kMapThreads)), kMapThreads};
    if (is_dense(call)) {
      sdk::launch_kernel(call, map_dense, shape, map, count);
    } else {
      sdk::launch_kernel(call, kernel(call), shape, map, Loops(sdk::LoopNest<3>({&out, &a, b})));
    }
  }

 private:
  static bool is_dense(const sdk::Call& call) {
    const int64_t count = sdk::element_count(call.output());
    const auto dense = [&](const TensorDesc* tensor) {
      return tensor == nullptr || (tensor->contiguous != 0 && sdk::element_count(*tensor) == count);
    };
    return call.input(0).dtype != AICF_F64 && call.output().contiguous != 0 &&
           dense(&call.input(0)) && dense(call.optional_input(1));
  }

  Combine combine_;
  AicfActivation activation_;
};

__global__ void cast_integers(Operand out, Operand x, const __grid_constant__ Loops<2> loops) {
  for (int64_t i = first_element(); i < loops.count; i += element_step()) {
    const auto offsets = loops.offsets(i);
    sdk::cast_integers({x.dtype, x.data, offsets.of[1]}, {out.dtype, out.data, offsets.of[0]}, 1);
  }
}

class Cast : public Elementwise {
 public:
  Cast() : Elementwise(Combine::kNone, AICF_ACTIVATION_NONE) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return support_on_device(call);
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    if (!has_integers(call)) return Elementwise::prepare(call);
    sdk::load_kernel(cast_integers);
    return {};
  }

  void launch(const sdk::Call& call) const override {
    if (!has_integers(call)) return Elementwise::launch(call);
    const TensorDesc& out = call.output();
    const TensorDesc& x = call.input(0);
    const Loops loops(sdk::LoopNest<2>({&out, &x}));
    const sdk::LaunchShape shape{grid_for(sdk::ceil_div(loops.count, kMapThreads)), kMapThreads};
    sdk::launch_kernel(call, cast_integers, shape, Operand::of(&out), Operand::of(&x), loops);
  }

 private:
  static bool has_integers(const sdk::Call& call) {
    return sdk::casts_integers(call.input(0).dtype, call.output().dtype);
  }
};

}  // namespace aicf::naive
