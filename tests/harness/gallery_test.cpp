// Each broken plugin of tests/gallery/ fails for the right reason, and the sound ones pass.
#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

constexpr Exhibit kVariantFaults[] = {
    {"writes_nothing", Rule::unwritten, "was never written"},
    {"adds_to_output", Rule::unwritten, "output starts as zeros"},
    {"writes_zeros_for_small", Rule::values, "is 0, expected"},
    {"skips_a_far_element", Rule::unwritten, "301, 203]"},
    {"drops_nan", Rule::values, "nan"},
    {"needs_unit_inputs", Rule::values, "it passes on inputs between 0 and 1"},
    {"rounds_to_tf32", Rule::precision, "precision that it claims"},
    {"sums_in_bf16", Rule::precision, "precision that it claims"},
    {"knows_listed_shapes", Rule::values, "differs from the reference"},
    {"skips_tail", Rule::unwritten, "out[0, 128] was never written"},
    {"skips_tail_of_k", Rule::values, "f32:1x1 f32:1x1"},
    {"ignores_strides", Rule::values, "it passes when a is dense"},
    {"ignores_alpha", Rule::values, "it passes with alpha at its default"},
    {"reads_c_when_beta_is_zero", Rule::values, "beta=0"},
    {"ignores_bias", Rule::values, "it passes without bias"},
    {"ignores_alpha_beside_c", Rule::values, "it passes without c"},
    {"wrong_on_whole_tiles", Rule::values, "f32:128x"},
    {"doubles", Rule::values, "differs from the reference"},
    {"wrong_at_times", Rule::race, "a race"},
    {"reads_past_b", Rule::bounds, "reads past the end of b"},
    {"changes_rounding", Rule::environment, "another rounding mode"},
    {"changes_input", Rule::inputs, "changed its input a"},
    {"writes_past_output", Rule::bounds, "just past the end of out"},
    {"writes_in_padding", Rule::bounds, "gap between the elements of out"},
    {"overruns_workspace", Rule::workspace, "outside the workspace"},
    {"needs_zeroed_workspace", Rule::workspace, "starts as zeros"},
    {"caches_by_pointer", Rule::stale, "remembers an earlier call"},
    {"reads_alpha_in_prepare", Rule::stale, "it passes with alpha at its default"},
    {"races", Rule::determinism, "claims to be deterministic"},
    {"varies_with_batch", Rule::batch, "other bits"},
    {"declines_small_batches", Rule::batch, "declines"},
    {"breaks_in_place", Rule::values, "it passes when it does not run in place"},
    {"rests_when_timed", Rule::timed, "back to back"},
    {"tires_after_many_launches", Rule::timed, "launches"},
    {"shares_scratch", Rule::threads, "several threads"},
    {"compares_pointers", Rule::supported, "data pointers"},
    {"supported_reads_data", Rule::crash, "supported crashed"},
    {"declines_its_sample", Rule::samples, "declines its own sample"},
    {"has_invalid_sample", Rule::samples, "f32:2x3 f32:4x5"},
    {"fails_to_prepare", Rule::prepare, "no algorithm for an odd m"},
    {"fails_to_launch", Rule::launch, "k is odd"},
    {"crashes", Rule::crash, "f32:41x3 f32:3x1"},
    {"exits", Rule::crash, "launch ended the process"},
};

constexpr Exhibit kPluginFaults[] = {
    {"exports_a_helper", Rule::exports, "relu_helper"},
    {"other_major", Rule::load, "built for ABI 2."},
    {"short_variant", Rule::load, "struct_size"},
    {"bad_name", Rule::load, "re lu"},
    {"repeated_name", Rule::load, "relu"},
    {"no_launch", Rule::load, "launch"},
    {"init_fails", Rule::load, "something is missing"},
    {"init_crashes", Rule::crash, "init crashed"},
    {"shutdown_crashes", Rule::crash, "shutdown crashed"},
    {"stays_loaded", Rule::unload, "stays in memory"},
#ifndef _WIN32
    {"leaves_a_thread", Rule::unload, "thread"},
#endif
};

CheckReport check_quickly(const std::string& name) {
  return check_plugins({.plugins = {gallery_file(name)}, .quick = true});
}

TEST_CASE("each faulty GEMM fails for its own reason, and the sound ones beside it pass" *
          doctest::test_suite("long")) {
  const std::vector<std::string> sound{"correct", "correct_and_narrow", "correct_and_admits_races",
                                       "correct_and_admits_bf16",
                                       "correct_but_declines_in_prepare"};
  CheckOptions options{.plugins = {gallery_file("gemm_faults")}, .only = {"*/correct*"}};
  for (const Exhibit& exhibit : kVariantFaults)
    options.only.push_back(std::string("*/") + exhibit.name);
  const CheckReport report = check_plugins(options);

  CHECK(report.plugins.at(0).findings.empty());
  for (const Exhibit& exhibit : kVariantFaults) {
    check_finding(variant_in(report, exhibit.name).findings, exhibit);
  }
  for (const std::string& name : sound) {
    const VariantReport& variant = variant_in(report, name);
    INFO(name, " ", variant.findings.empty() ? "" : to_text(variant.findings[0], "gemm"));
    CHECK(variant.verdict() == Verdict::passed);
    CHECK(variant.cases >= 60);
  }
  CHECK(to_text(report) == Mentions{"covering 4 of 4 claims and 6 of 6 pairs"});
}

// The slow builds run this in place of the whole gallery.
TEST_CASE(
    "a quick check finds wrong values, a false claim and a crash, and passes the cpu plugin") {
  const CheckReport faulty = check_plugins({.plugins = {gallery_file("gemm_faults")},
                                            .only = {"*/doubles", "*/ignores_bias", "*/exits"},
                                            .quick = true});
  CHECK(faulty.count(Verdict::failed) == 3);
  const CheckReport sound = check_plugins({.plugins = {"cpu"}, .quick = true});
  INFO(to_text(sound));
  CHECK(sound.ok());
}

TEST_CASE("a hang is a finding with its case") {
  const CheckReport report = check_plugins(
      {.plugins = {gallery_file("gemm_faults")}, .only = {"*/hangs"}, .timeout_seconds = 3});
  const VariantReport& variant = variant_in(report, "hangs");
  check_finding(variant.findings, {"hangs", Rule::hang, "launch did not finish within 3 s"});
  CHECK(variant.findings.at(0).problem == Mentions{"f32:"});
}

TEST_CASE("each fault of a library as a whole is found") {
  CHECK(check_quickly("sound").ok());
  for (const Exhibit& exhibit : kPluginFaults) {
    const CheckReport report = check_quickly(exhibit.name);
    CHECK(!report.ok());
    check_finding(report.plugins.at(0).findings, exhibit);
  }
}

TEST_CASE("init must succeed where there is no GPU") {
  const CheckReport report = check_quickly("init_needs_gpu");
  CHECK(to_text(report) == Mentions{"something is missing"});
  CHECK(!report.ok());
}

TEST_CASE("one instance must outlive another's shutdown") {
  check_finding(variant_in(check_quickly("shares_instance_state"), "relu").findings,
                {"shares_instance_state", Rule::launch, "it was shut down"});
}

TEST_CASE("what cannot run is not checked, which fails a named plugin unless that is allowed") {
  const std::pair<CheckOptions, const char*> unchecked[] = {
      {{.plugins = {gallery_file("unknown_op")}}, "no plugin defines"},
      {{.plugins = {gallery_file("no_reference")}}, "has no reference"},
      {{.plugins = {gallery_file("needs_gpu")}, .device = "cpu"}, "needs a GPU"},
      {{.plugins = {gallery_file("gemm_faults")}, .only = {"*/accepts_nothing"}}, "not this one"}};
  for (auto [options, reason] : unchecked) {
    const CheckReport report = check_plugins(options);
    CHECK(report.plugins.at(0).variants.at(0).unchecked_reason == Mentions{reason});
    CHECK(report.count(Verdict::passed) == 0);
    CHECK(!report.ok());
    options.allow_unchecked = true;
    CHECK(check_plugins(options).ok());
  }
}

TEST_CASE("every bundled CPU variant passes" * doctest::test_suite("long")) {
  const CheckReport report = check_plugins({.device = "cpu"});
  check_bundled(report, false);
  for (const PluginReport& plugin : report.plugins) {
    for (const VariantReport& variant : plugin.variants) {
      INFO(variant.id, " ", variant.unchecked_reason);
      CHECK(variant.verdict() == (variant.on_gpu ? Verdict::not_checked : Verdict::passed));
    }
  }
}

}  // namespace
}  // namespace aicf::test
