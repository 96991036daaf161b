// Races the variants of elementwise ops, whose inputs all have one shape.
#include "cli/bench.hpp"

namespace aicf::cli {
namespace {

class EltwiseBench : public Benchmark {
  Usage own_usage() override {
    return {"",
            "Races the variants of elementwise ops against a plain sweep of memory.",
            {{"shapes", &shapes_, "SHAPE...", "Default: lengths that suit the device"},
             {"--op", &ops_, "OP", "May be repeated (default: add and relu)"},
             {"--dtype", &dtype_, "DTYPE", "Default: f32"}},
            "Example:\n  aicf_eltwise_bench 67108864 4096x4096 --op gelu --dtype bf16"};
  }

  std::vector<Case> make_cases(const core::Registry& registry,
                               const core::Device& device) override {
    if (ops_.empty()) ops_ = {"add", "relu"};
    if (shapes_.empty()) {
      const int longest = device.is_gpu() ? 1 << 26 : 1 << 22;
      for (const int divisor : {256, 16, 1}) shapes_.push_back(std::to_string(longest / divisor));
    }
    std::vector<Case> cases;
    for (const std::string& op : ops_) {
      for (const std::string& shape : shapes_) {
        std::vector<std::string> inputs;
        for (const AicfOperandDesc* input : registry.op(op)->inputs()) {
          if ((input->flags & AICF_OPERAND_OPTIONAL) == 0) inputs.push_back(dtype_ + ":" + shape);
        }
        cases.push_back({registry.problem(formats::parse_problem(op, inputs), device)});
      }
    }
    return cases;
  }

  std::vector<std::string> shapes_;
  std::vector<std::string> ops_;
  std::string dtype_ = "f32";
};

}  // namespace
}  // namespace aicf::cli

int main(int argc, char** argv) {
  using namespace aicf::cli;
  return run_benchmark("aicf_eltwise_bench", std::make_unique<EltwiseBench>(), argc, argv);
}
