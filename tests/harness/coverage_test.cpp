// The checker sees the claims, sizes and values that people run.
#include "harness/check/sanitizer.hpp"
#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

constexpr Exhibit kRowFaults[] = {
    {"caps_its_grid", Rule::overflow, "a capped grid"},
    {"counts_in_32_bits", Rule::overflow, "over 2^32 elements"},
    {"shares_a_half_filled_table", Rule::threads, "the first launches of a process"},
    {"streams_to_aligned_memory", Rule::unwritten, "was never written"},
    {"flushes_subnormals", Rule::values, "is 0, expected"},
    {"wrong_at_a_models_width", Rule::values, "3584"},
    {"knows_no_lower_mask", Rule::values, "is nan, expected"},
    {"rounds_nan_payloads", Rule::values, "on nans data"},
    {"saturates", Rule::values, "65504"},
};

CheckReport check_gemm(const std::string& name, CheckOptions options = {}) {
  options.plugins = {gallery_file("gemm_faults")};
  options.only = {"*/" + name};
  return check_plugins(options);
}

TEST_CASE("faults at usual sizes, past limits and on rare values are found" *
          doctest::test_suite("long")) {
  const CheckReport report = check_plugins({.plugins = {gallery_file("row_faults")}});
  for (const Exhibit& exhibit : kRowFaults) {
    check_finding(variant_in(report, exhibit.name).findings, exhibit);
  }
  INFO(to_text(report));
  CHECK(report.count(Verdict::passed) == 4);
}

TEST_CASE("a claim that no case can use is not checked") {
  const CheckReport report = check_gemm("declines_its_claim", {.quick = true});
  const VariantReport& variant = variant_in(report, "declines_its_claim");
  CHECK(variant.verdict() == Verdict::not_checked);
  CHECK(variant.unchecked_reason == Mentions{"it claims bias, but accepted no case with that"});
  CHECK(!report.ok());
}

TEST_CASE("one tensor is given as two inputs") {
  const CheckReport report = check_gemm("mistakes_a_square", {.problem = "f32:40x40 f32:40x40"});
  check_finding(variant_in(report, "mistakes_a_square").findings,
                {"mistakes_a_square", Rule::values, "with one tensor as its first two inputs"});
}

TEST_CASE("a workload's cases are run") {
  const Scratch folder;
  const std::string workload = folder.write(
      "model.toml", "[[case]]\nop = \"gemm\"\ninputs = [\"f32:211x5\", \"f32:5x307\"]\n");
  CHECK(check_gemm("wrong_at_one_shape", {.quick = true}).ok());
  const CheckReport report =
      check_gemm("wrong_at_one_shape", {.quick = true, .workloads = {workload}});
  check_finding(variant_in(report, "wrong_at_one_shape").findings,
                {"wrong_at_one_shape", Rule::values, "211x"});
  folder.write("model.toml", "[[case]]\nop = \"Gemm\"\ninputs = [\"f32:1x1\", \"f32:1x1\"]\n");
  CHECK(refusal_of([&] { check_gemm("correct", {.workloads = {workload}}); }) ==
        Mentions{"did you mean 'gemm'"});
}

TEST_CASE("compute-sanitizer's log gives a finding, a pass, or the reason that it did not run") {
  const auto read = read_sanitizer_log;
  const std::optional<Finding> stray =
      read("memcheck",
           "========= COMPUTE-SANITIZER\n========= Invalid __global__ read of size 4 bytes\n"
           "=========     at sum_parts+0x90\n=========\n========= ERROR SUMMARY: 1 error\n");
  CHECK(stray.value().rule == Rule::bounds);
  CHECK(stray.value().notes == std::vector<std::string>{"at sum_parts+0x90"});
  CHECK(!read("memcheck", "========= ERROR SUMMARY: 0 errors\n"));
  CHECK_THROWS_WITH(read("memcheck", "========= Error: Device not supported\n"),
                    "Error: Device not supported");
}

}  // namespace
}  // namespace aicf::test
