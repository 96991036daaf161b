// The GPU's suite: values_test.cpp with every bundled plugin, and tensors past 2^31 elements.
#include <doctest/doctest.h>

#include "core/model/device.hpp"
#include "platform/cuda/objects.hpp"
#include "plugins/runner.hpp"

namespace aicf::test {
namespace {

using platform::cuda::Memory;

/// A huge problem repeats a small one of this many rows, which lines up with no tile.
constexpr int64_t kPeriod = 7;
constexpr int64_t kRepeats = 75301;  // with rows of 4096, 0.5% more than 2^31 elements

/// A dense operand on the GPU. If it has kPeriod rows, they are repeated.
class Huge {
 public:
  explicit Huge(const Problem::Operand& small) : spec_(small.spec), period_(small.storage.bytes) {
    const int64_t repeats = !spec_.shape.empty() && spec_.shape[0] == kPeriod ? kRepeats : 1;
    if (repeats != 1) spec_.shape[0] *= repeats;
    memory_ = Memory(period_ * repeats);
    platform::cuda::copy(memory_.data(), small.memory.get(), period_);
    for (uint64_t done = period_; done < memory_.size(); done *= 2) {
      platform::cuda::copy(memory_.data() + done, memory_.data(),
                           std::min(done, memory_.size() - done));
    }
  }

  [[nodiscard]] TensorDesc desc() const { return formats::describe(spec_, memory_.data(), cuda()); }
  void poison() const { platform::cuda::fill_async(memory_.data(), 0xFF, memory_.size(), nullptr); }
  void fetch(int64_t repeat, const Problem::Operand& small) const {
    platform::cuda::copy(small.memory.get(), memory_.data() + repeat * period_, period_);
  }

 private:
  formats::TensorSpec spec_;
  uint64_t period_;
  Memory memory_;
};

/// Runs the problem, and calls `check` after each variant.
void run_huge(const Problem& problem, const std::function<void(const Huge& out)>& check) {
  INFO(problem.line());
  const core::DeviceScope scope(core::Device::of(cuda()));
  std::vector<Huge> operands;
  for (const auto& operand : problem.operands()) {
    if (operand) operands.emplace_back(*operand);
  }
  for_each_variant(problem.op(), [&](const Context& context, const char* variant) {
    const TensorDesc first = operands[0].desc();
    const TensorDesc second = operands[1].desc();
    operands.back().poison();
    context.run(problem.op(), operands.size() == 3 ? Operands{first, second} : Operands{first},
                {operands.back().desc()}, {.attr = problem.attr(), .variant = variant});
    check(operands.back());
  });
}

TEST_CASE("every op is right on more than 2^31 elements, and f16 add is exact" *
          doctest::test_suite("long")) {
  if (!has_memory_for_huge_tensors()) return;
  for (const char* line :
       {"add f16:7x4096 f16:7x4096", "sub f16:7x4096 f16:4096", "mul bf16:7x4096 bf16:7x1",
        "relu f16:7x4096", "silu f16:7x4096", "gelu bf16:7x4096", "cast f16:7x4096 dtype=f8e4m3",
        "reduce bf16:7x4096 axis=1", "softmax bf16:7x4096", "rms_norm f16:7x4096",
        "layer_norm bf16:7x4096", "gemm bf16:7x4096 bf16:8x4096.T",
        "gemm f16:7x16 f16:4096x16.T"}) {
    const Problem problem(line);
    const auto expected = problem.expected();
    run_huge(problem, [&](const Huge& out) {
      // The 2^31st element is in repeat 74898.
      for (const int64_t repeat : {0, 37449, 37450, 74897, 74898, 74899, 75299, 75300}) {
        out.fetch(repeat, problem.operand("out"));
        const Values got = problem.get("out");
        REQUIRE(first_wrong(expected, problem.operand("out").spec.dtype, got) == got.size());
      }
    });
  }
}

TEST_CASE("a reduction of more than 2^31 elements counts each once" * doctest::test_suite("long")) {
  if (!has_memory_for_huge_tensors()) return;
  Problem problem("reduce bf16:7x4096");
  run_huge(problem.set("x", {1}), [&](const Huge& out) {
    out.fetch(0, problem.operand("out"));
    CHECK(problem.get("out")[0] == rounded_to(AICF_BF16, kPeriod * kRepeats * 4096));
  });
}

}  // namespace

AicfDevice suite_device() { return cuda(); }

const std::vector<Context>& suite_contexts() {
  static const std::vector<Context> contexts = [] {
    std::vector<Context> made;
    made.emplace_back(ContextOptions{.ignore_environment = true});
    return made;
  }();
  return contexts;
}

}  // namespace aicf::test
