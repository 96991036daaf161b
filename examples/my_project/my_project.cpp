// On the CPU, the lanes are those of vector registers.
#include "my_project.hpp"

#include <array>
#include <numeric>

using namespace aicf;

namespace {

float dot(const float* x, const float* w, int64_t length) {
  std::array<float, kLanes> sums{};
  int64_t k = 0;
  for (; k + kLanes <= length; k += kLanes) {
    for (int lane = 0; lane < kLanes; ++lane) sums[lane] += x[k + lane] * w[k + lane];
  }
  for (; k < length; ++k) sums[0] += x[k] * w[k];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

struct OnCpu : sdk::Variant {
  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    return support_of(call, AICF_F32);
  }

  void launch(const sdk::Call& call) const override {
    const Project p = Project::of(call);
    for (int64_t i = 0; i < p.out.rows; ++i) {
      for (int64_t j = 0; j < p.out.columns; ++j) {
        const float sum =
            dot(row_of<float>(p.x, i), row_of<float>(p.weight.values, j), p.x.columns);
        row_of<float>(p.out, i)[j] =
            sum + (p.residual.present() ? row_of<float>(p.residual, i)[j] : 0);
      }
    }
  }
};

void define(sdk::Plugin& plugin) {
  plugin.add<OnCpu>({.name = "cpu_" + std::to_string(kLanes),
                     .op = Project::kOp,
                     .understands = "residual",
                     .samples = {"f32:2x100 f32:7x100 residual=f32:2x7"}});
#ifdef WITH_CUDA
  add_cuda_variant(plugin);
#endif
}

}  // namespace

AICF_DEFINE_PLUGIN("my_project", "An example of a kernel that generate() takes up", define)
