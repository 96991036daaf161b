#include "harness/race/bench.hpp"

#include <doctest/doctest.h>

#include "harness/race/operands.hpp"
#include "race/mock_kernels.hpp"
#include "support/messages.hpp"

namespace {

using namespace aicf;
using namespace aicf::test;
using doctest::Approx;
using harness::Outcome;
using harness::Side;

struct Bench : MockWorld {
  Bench() {
    script().ours = {{"quick", 50}, {"slow", 80, Flaw::none, AICF_PRIORITY_TUNED}};
    script().theirs = {{"good", 100}, {"poor", 150}};
  }

  harness::CaseResult bench(std::vector<std::string> only = {}, const std::string& manifest = {}) {
    open(manifest);
    return harness::bench(*context, problem(), {"theirs", std::move(only), timer});
  }
};

}  // namespace

TEST_CASE_FIXTURE(Bench, "the speedup is the best outside the baseline over the best inside") {
  const harness::CaseResult result = bench();
  CHECK(result.best()->id == "ours/quick");
  CHECK(result.best(Side::baseline)->id == "theirs/good");
  CHECK(*result.speedup() == Approx(2));
  CHECK(result.bytes == 64);
  CHECK(result.dispatched == "ours/slow");
  CHECK(result.find("ours/slow")->standing.seconds * 1e6 == Approx(80));
  CHECK(context->tuning().entries(core::TuningSource::kLocal).empty());
}

TEST_CASE_FIXTURE(Bench, "compiling and the first call are reported apart from a launch's time") {
  script().ours[0].prepare_microseconds = 70000;
  script().ours[0].warm_up_microseconds = 900;
  const harness::CaseResult result = bench();
  const harness::Standing& quick = result.find("ours/quick")->standing;
  CHECK(quick.seconds * 1e6 == Approx(50));
  CHECK(quick.overheads.compile.value_or(0) * 1e6 == Approx(70000));
  CHECK(quick.overheads.first_call.value_or(0) * 1e6 == Approx(950));
  CHECK_FALSE(quick.overheads.host);
  CHECK(result.find("ours/slow")->standing.overheads.compile == 0);
  CHECK(html_report(harness::Report{"cpu", {result}}) == Mentions{"70.00 ms"});
}

TEST_CASE_FIXTURE(Bench, "dispatch's choice is not compiled before its compile time is taken") {
  for (auto& kernel : script().ours) kernel.prepare_microseconds = 70000;
  const harness::CaseResult result = bench();
  REQUIRE(result.dispatched.starts_with("ours/"));
  CHECK(result.find(result.dispatched)->standing.overheads.compile.value_or(0) == Approx(0.07));
}

TEST_CASE_FIXTURE(Bench, "a baseline that is fastest of all is still not the best variant") {
  script().theirs[0].microseconds = 25;
  const harness::CaseResult result = bench();
  CHECK(result.best()->id == "ours/quick");
  CHECK(*result.speedup() == Approx(0.5));
}

TEST_CASE_FIXTURE(Bench, "--only narrows the contenders and not the baseline") {
  CHECK(*bench({"*/slow"}).speedup() == Approx(1.25));
  CHECK_FALSE(script().launches.contains("quick"));
  CHECK(bench({"ours"}).best()->id == "ours/quick");
  CHECK(bench({"theirs/*"}).status == AICF_NOT_IMPLEMENTED);
}

TEST_CASE_FIXTURE(Bench, "a disabled variant does not race") {
  CHECK(bench({}, "[variants.'ours/quick']\nenabled = false").best()->id == "ours/slow");
}

TEST_CASE_FIXTURE(Bench, "a wrong variant is the best of neither side") {
  script().ours[0].flaw = Flaw::wrong_once_timed;
  script().theirs[0].flaw = Flaw::writes_half;
  const harness::CaseResult result = bench();
  CHECK(*result.speedup() == Approx(150.0 / 80));
  CHECK(result.find("ours/quick")->standing.outcome == Outcome::wrong);
  script().ours.pop_back();
  CHECK(bench().status == AICF_ERROR);
}

TEST_CASE_FIXTURE(Bench, "a misspelt baseline or variant gets the nearest name") {
  const auto registry = open().registry();
  CHECK(refusal_of([&] { harness::validate({.baseline = "thiers"}, *registry); }) ==
        Mentions{"'theirs'"});
  CHECK(refusal_of([&] { harness::validate({.only = {"ours/quik"}}, *registry); }) ==
        Mentions{"'ours/quick'"});
}

TEST_CASE_FIXTURE(Bench,
                  "inputs rotate through twice the L2 cache, and large ones through eight times") {
  const core::Device& gpu = core::Device::described(90);
  const auto copies = [&](std::string_view sample) {
    return harness::Operands::copies_past_cache(
        open().registry()->problem(formats::parse_sample("gemm", sample), gpu));
  };
  const int64_t l2_size = gpu.info().l2_size;
  CHECK(copies("bf16:512x512 bf16:512x512") == 2 * l2_size / (1 << 20));
  CHECK(copies("bf16:16x4096 bf16:4096x4096") * (32 << 20) >= 8 * l2_size);
  CHECK(copies("bf16:16384x8192 bf16:8192x8192") == 1);
  CHECK(copies("bf16:8192x8 bf16:8x8192") < 8);

  timer.seconds = 1;
  bench({"ours/quick"});
  CHECK(script().inputs_seen.size() == harness::Operands::copies_past_cache(problem()));
}

TEST_CASE("names from plugins and files stay text in the HTML report") {
  const std::string markup = "\"><script>alert('&')</script>";
  harness::CaseResult timed{.problem = markup, .flops = 2e9, .bytes = 1e6};
  timed.variants = {{markup, Side::contenders, 1, {Outcome::won, 1e-5, 0.01, 9, {}}, 2e9},
                    {markup, Side::baseline, 1, {Outcome::won, 2e-5, 0.01, 9, {}}, 2e9},
                    {markup, Side::contenders, 1, {Outcome::wrong, 0, 0, 0, markup}}};
  const harness::CaseResult failed{.problem = markup, .status = AICF_ERROR, .error = markup};
  const std::string page = html_report(harness::Report{markup, {timed, failed}});
  CHECK(page.find("<script") == std::string::npos);
  CHECK(page == Mentions{"&quot;&gt;&lt;script&gt;alert(&#39;&amp;&#39;)"});
  CHECK(page == Mentions{"2.00&times;"});
  CHECK(page == Mentions{"<circle"});
  for (const char* sign : {"src=", "href=", "url(", "\"nan", "\"inf"}) {
    CHECK(page.find(sign) == std::string::npos);
  }
}
