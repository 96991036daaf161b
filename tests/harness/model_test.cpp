// The checker on ops with indices, groups, packed data, tactics and decompositions.
#include <aicf/builtin_ops.h>

#include <set>

#include "harness/check/axes.hpp"
#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

constexpr Exhibit kModelFaults[] = {
    {"last_group_scale", Rule::values, "differs from the reference"},
    {"packed_row_order", Rule::values, "%1"},
    {"empty_expert", Rule::values, "differs from the reference"},
    {"last_page", Rule::values, "page_table="},
    {"key_length", Rule::values, "k_lengths="},
    {"reads_dead_values", Rule::values, "nan"},
    {"trusts_pages", Rule::crash, "wrong indices in page_table"},
    {"long_k", Rule::values, "f32:288 f32:9"},
    {"high_nibble", Rule::values, "is 1, expected"},
    {"tactics#1", Rule::values, "is 1, expected"},
    {"drops_gain", Rule::values, "differs from the reference"},
};

TEST_CASE("faults in a last group, a last page, a key length and an empty expert are found" *
          doctest::test_suite("long")) {
  const CheckReport report = check_plugins({.plugins = {gallery_file("model_faults")}});
  for (const Exhibit& exhibit : kModelFaults) {
    check_finding(variant_in(report, exhibit.name).findings, exhibit);
  }
  for (const char* name : {"quantized", "grouped", "attention", "scale", "step", "tactics",
                           "tactics#2", "normed_layer"}) {
    const VariantReport& variant = variant_in(report, name);
    INFO(variant.id, " ",
         variant.findings.empty() ? variant.unchecked_reason : to_text(variant.findings[0], ""));
    CHECK(variant.verdict() == Verdict::passed);
  }
}

std::vector<std::string> with_each_axis(const core::Problem& problem, int64_t length) {
  std::vector<std::string> texts;
  for (const Axis& axis : axes_of(problem)) {
    texts.push_back(text_of(settle(axis.with_length(problem.bound(), length), problem).value()));
  }
  return texts;
}

TEST_CASE("lengths that follow from an axis change with it") {
  CHECK(with_each_axis(problem_of("gemm_quantized", "f16:1x256 u4:8x256 f16:8x2"), 300) ==
        std::vector<std::string>{"f16:1x300 u4:8x300 f16:8x3", "f16:1x256 u4:300x256 f16:300x2"});
  const auto heads =
      with_each_axis(problem_of("attention", "f32:1x4x1x1 f32:1x2x1x1 f32:1x2x1x1"), 3);
  CHECK(heads == std::vector<std::string>{"f32:1x4x1x1 f32:1x2x1x1 f32:1x2x1x1",
                                          "f32:1x6x1x1 f32:1x3x1x1 f32:1x3x1x1"});
}

TEST_CASE("timing uses the stated indices, and costs count live pages alone") {
  const std::string pool = "f16:2x8x1x64 f16:4096x2x16x64 f16:4096x2x16x64 page_table=i32:2x256 ";
  const core::Problem problem = problem_of("attention", pool + "k_lengths=i32:2~4000,96");
  constexpr double kQueriesAndOutput = 2 * 2 * 8 * 64 * 2;
  CHECK(problem.bytes() == kQueriesAndOutput + 4096 * 2 * (64 + 64) * 2);
  CHECK(problem.flops() == 2.0 * 4096 * 8 * (64 + 64));
  CHECK(problem.key() == problem_of("attention", pool + "k_lengths=i32:2").key());
  CHECK(problem_of("attention", pool + "k_lengths=i32:2").flops() == 2 * problem.flops());

  const core::CallFrame frame(problem);
  const TestData data(problem.op(), frame.call(), problem.flops(),
                      {.given = problem.stated_inputs(), .typical_indices = true});
  const auto inputs = data.operands().inputs();
  CHECK(base::load(*inputs[AICF_ATTENTION_K_LENGTHS], 0) == 4000);
  std::set<double> pages;
  for (int page = 0; page < 250; ++page)
    pages.insert(base::load(*inputs[AICF_ATTENTION_PAGE_TABLE], page));
  CHECK(pages.size() == 250);
}

TEST_CASE("a format is refused on an operand that it is not for") {
  CHECK(refusal_of([] { problem_of("gemm_quantized", "f16:1x64%1 u4:16x64 f16:16x1"); }) ==
        Mentions{"a cannot be in the format u4_tiles, which is for weight"});
}

TEST_CASE("stated values are refused where they cannot hold") {
  const auto refusal = [](const std::string& sample) {
    return refusal_of([&] { problem_of("gemm_grouped", sample); });
  };
  CHECK(refusal("f32:8x4 f32:4x2x4 i32:4~2..8") == "");
  CHECK(refusal("f32:8x4 f32:4x2x4 i32:4~1,2") == Mentions{"ends has 4 elements, but 2 values"});
  CHECK(refusal("f32:8x4 f32:4x2x4 i32:4~9") ==
        Mentions{"element 0 of ends is 9, but must be from 0 to 8"});
  CHECK(refusal("f32:8x4 f32:4x2x4 i32:4~4294967296") == Mentions{"ends cannot hold"});
  CHECK(refusal("f32:8x4~1 f32:4x2x4 i32:4") == Mentions{"a is no index"});
  CHECK(refusal("f32:8x4 f32:4x2x4 i32:4~many") == Mentions{"such as ~4000"});
}

}  // namespace
}  // namespace aicf::test
