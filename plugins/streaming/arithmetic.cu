// add, sub and mul.
#include <aicf/engine/elementwise.cuh>

#include "variants.hpp"

namespace aicf::streaming {
namespace {

struct Add {
  static constexpr int kInputs = 2;
  AICF_DEVICE float operator()(float a, float b) const { return a + b; }
};

struct Subtract {
  static constexpr int kInputs = 2;
  AICF_DEVICE float operator()(float a, float b) const { return a - b; }
};

struct Multiply {
  static constexpr int kInputs = 2;
  AICF_DEVICE float operator()(float a, float b) const { return a * b; }
};

}  // namespace

void add_arithmetic(sdk::Plugin& plugin) {
  const std::vector<std::string> samples{
      "bf16:70001 bf16:70001", "f16:9001@1+1 f16:9001@1+3", "bf16:37x1001 bf16:1001",
      "f32:37x520 f32:37x1",   "f32:136x200 f32:200x136.T", "bf16:136x200.T bf16:136x200.T"};
  engine::add_elementwise<Add>(plugin, {.name = "add", .op = "add", .samples = samples});
  engine::add_elementwise<Subtract>(plugin, {.name = "sub", .op = "sub", .samples = samples});
  engine::add_elementwise<Multiply>(plugin, {.name = "mul", .op = "mul", .samples = samples});
}

}  // namespace aicf::streaming
