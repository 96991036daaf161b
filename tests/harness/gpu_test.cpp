#include "support.hpp"

namespace aicf::test {
namespace {

using namespace harness;

constexpr Exhibit kFaults[] = {
    {"traps", Rule::crash, "the GPU faulted"},
    {"uses_default_stream", Rule::stream, "another stream"},
    {"uses_own_stream", Rule::stream, "another stream"},
    {"synchronises", Rule::synchronises, "waits"},
    {"synchronises_outside_capture", Rule::synchronises, "waits"},
    {"refuses_capture", Rule::capture, "no graphs"},
    {"allocates_once", Rule::allocates, "allocates"},
    {"allocates_on_stream", Rule::allocates, "on its stream"},
    {"prepare_synchronises", Rule::prepare, "broke a capture"},
    {"skips_last_row", Rule::unwritten, "was never written"},
    {"writes_past_output", Rule::bounds, "just past the end of out"},
    {"changes_input", Rule::inputs, "changed its input x"},
    {"needs_zeroed_workspace", Rule::workspace, "starts as zeros"},
    {"shares_scratch", Rule::threads, "several threads"},
    {"races", Rule::determinism, "claims to be deterministic"},
    {"caps_its_grid", Rule::workspace, "f32:262141x1"},
};

TEST_CASE("one unwritten element of a large result is found on the GPU, and so are wrong values") {
  check_verification(core::Device::parse("cuda"));
}

TEST_CASE("each faulty CUDA kernel fails for its own reason, and the correct one passes") {
  // With few children, the correct variant comes after the one that ruins their context.
  const CheckReport report = check_plugins({.plugins = {gallery_file("cuda_faults")}, .jobs = 4});
  for (const Exhibit& exhibit : kFaults) {
    check_finding(variant_in(report, exhibit.name).findings, exhibit);
  }
  check_finding(report.plugins.at(0).findings,
                {"supported_calls_cuda", Rule::supported, "supported_calls_cuda calls CUDA"});
  INFO(to_text(report));
  CHECK(variant_in(report, "correct").verdict() == Verdict::passed);
}

TEST_CASE("under compute-sanitizer, a stray read and a race that change no result are found") {
  const CheckReport report =
      check_plugins({.plugins = {gallery_file("cuda_faults")},
                     .only = {"*/correct", "*/reads_past_input", "*/lacks_a_barrier"},
                     .quick = true,
                     .sanitize = true});
  INFO(to_text(report));
  CHECK(variant_in(report, "correct").verdict() == Verdict::passed);
  check_finding(variant_in(report, "reads_past_input").findings,
                {"reads_past_input", Rule::bounds, "Invalid __global__ read"});
  check_finding(variant_in(report, "lacks_a_barrier").findings,
                {"lacks_a_barrier", Rule::race, "Race reported"});
}

TEST_CASE("every bundled GPU variant passes") { check_bundled(check_plugins({}), true); }

}  // namespace
}  // namespace aicf::test
