// Races the GEMM variants on shapes given as MxNxK.
#include <fmt/core.h>

#include "cli/bench.hpp"
#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/text.hpp"

namespace aicf::cli {
namespace {

class GemmBench : public Benchmark {
  Usage own_usage() override {
    return {"",
            "Races the GEMM variants against the vendor's library.",
            {{"shapes", &shapes_, "MxNxK...", "Default: squares that suit the device"},
             {"--dtype", &dtype_, "DTYPE", "Default: bf16 on a GPU, f32 on the CPU"},
             {"--layout", &layout_, "nn|nt|tn|tt",
              "Which of a and b is transposed (default: nt, as in a linear layer)"}},
            "Example:\n  aicf_gemm_bench 4096x4096x4096 16x6144x4096 --dtype f16 --all"};
  }

  [[nodiscard]] std::string operand(std::string_view rows, std::string_view columns,
                                    char layout) const {
    return layout == 't' ? fmt::format("{}:{}x{}.T", dtype_, columns, rows)
                         : fmt::format("{}:{}x{}", dtype_, rows, columns);
  }

  std::vector<Case> make_cases(const core::Registry& registry,
                               const core::Device& device) override {
    if (layout_.size() != 2 || layout_.find_first_not_of("nt") != std::string::npos) {
      formats::reject("--layout is nn, nt, tn or tt, not {}", base::quote(layout_));
    }
    if (dtype_.empty()) dtype_ = device.is_gpu() ? "bf16" : "f32";
    if (shapes_.empty()) {
      const int smallest = device.is_gpu() ? 1024 : 128;
      for (int side = smallest; side <= 8 * smallest; side *= 2) {
        shapes_.push_back(fmt::format("{0}x{0}x{0}", side));
      }
    }
    std::vector<Case> cases;
    for (const std::string& shape : shapes_) {
      const auto sizes = base::split(shape, 'x');
      if (sizes.size() != 3) formats::reject("a shape is MxNxK, not {}", base::quote(shape));
      const std::array inputs{operand(sizes[0], sizes[2], layout_[0]),
                              operand(sizes[2], sizes[1], layout_[1])};
      cases.push_back({registry.problem(formats::parse_problem("gemm", inputs), device)});
    }
    return cases;
  }

  std::vector<std::string> shapes_;
  std::string dtype_;
  std::string layout_ = "nt";
};

}  // namespace
}  // namespace aicf::cli

int main(int argc, char** argv) {
  using namespace aicf::cli;
  return run_benchmark("aicf_gemm_bench", std::make_unique<GemmBench>(), argc, argv);
}
