// swiglu on a GPU. The SDK's elementwise engine brings the vector loads, strides and dtypes.
#include <aicf/engine/elementwise.cuh>
#include <aicf/tile/activation.cuh>

namespace {

struct Swiglu {
  static constexpr int kInputs = 2;
  __device__ float operator()(float gate, float up) const { return aicf::tile::silu(gate) * up; }
};

}  // namespace

void add_cuda_variant(aicf::sdk::Plugin& plugin) {
  aicf::engine::add_elementwise<Swiglu>(plugin, {.name = "cuda", .op = "example.swiglu"});
}
