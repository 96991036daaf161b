#include "harness/race/tuner.hpp"

#include <aicf/tune.h>
#include <doctest/doctest.h>

#include <aicf/aicf.hpp>

#include "race/mock_kernels.hpp"
#include "support/messages.hpp"

namespace {

using namespace aicf;
using namespace aicf::test;
using doctest::Approx;

struct Tuning : MockWorld {
  harness::TuneResult tune(std::string_view sample = "f32:2x4", bool again = false) {
    return harness::tune(*context, problem(sample), {again, timer});
  }

  std::string winner_of_new_process(const std::string& manifest = {}) {
    open(manifest);
    return tune().entry.winner;
  }

  static std::string launched() {
    std::string names;
    for (const auto& [name, count] : script().launches) names += (names.empty() ? "" : " ") + name;
    return names;
  }
};

}  // namespace

TEST_CASE_FIXTURE(Tuning, "the fastest variant serves after tuning, in later processes too") {
  script().ours = {{"favourite", 200, Flaw::none, AICF_PRIORITY_TUNED}, {"quick", 100}};
  open();
  CHECK(dispatched() == "ours/favourite");
  const core::TuningEntry entry = tune().entry;
  CHECK(entry.find("ours/quick")->time_us == Approx(100));
  CHECK(entry.find("ours/favourite")->time_us == Approx(200));
  CHECK(dispatched() == "ours/quick");
  open();
  CHECK(dispatched() == "ours/quick");
  CHECK(script().launches.empty());
}

TEST_CASE_FIXTURE(Tuning, "2,000 growing lengths are tuned as at most 40 problems") {
  script().ours = {{"favourite", 2000, Flaw::none, AICF_PRIORITY_TUNED}, {"quick", 1000}};
  open();
  size_t races = 0;
  for (int length = 1; length <= 2000; ++length) {
    const std::string sample = "f32:" + std::to_string(length) + "x3";
    races += tune(sample).raced.empty() ? 0 : 1;
    REQUIRE(dispatched(sample) == "ours/quick");
  }
  CHECK(races <= 40);
  CHECK(context->tuning().entries(core::TuningSource::kLocal).size() == races);
  CHECK(!tune("f32:1999x3", true).raced.empty());

  script().ours.push_back({"quicker", 100});
  open();
  CHECK(tune("f32:1998x3").entry.winner == "ours/quicker");
}

TEST_CASE_FIXTURE(Tuning, "a variant that calls itself a fallback wins if it is the fastest") {
  script().ours = {{"boastful", 5000, Flaw::none, AICF_PRIORITY_SPECIALISED},
                   {"modest", 100, Flaw::none, AICF_PRIORITY_FALLBACK}};
  CHECK(winner_of_new_process() == "ours/modest");
}

TEST_CASE_FIXTURE(Tuning, "a faster variant that is wrong cannot win, nor serve") {
  for (const Flaw flaw :
       {Flaw::writes_half, Flaw::wrong_once_timed, Flaw::wrong_once, Flaw::changes_input}) {
    CAPTURE(static_cast<int>(flaw));
    script().ours = {{"cheat", 10, flaw, AICF_PRIORITY_TUNED}, {"honest", 100}};
    open().tuning().clear();
    const core::TuningEntry entry = tune().entry;
    CHECK(entry.winner == "ours/honest");
    CHECK(entry.find("ours/cheat")->wrong);
    CHECK(entry.find("ours/cheat")->time_us == 0);
    CHECK(context->explain(problem()).candidates.back().fate == core::Fate::kWrong);
  }
}

TEST_CASE_FIXTURE(Tuning, "a variant that fails to prepare or launch is passed over, with why") {
  script().ours = {{"a", 10, Flaw::declines}, {"b", 10, Flaw::fails}, {"c", 100}};
  open();
  const core::TuningEntry entry = tune().entry;
  CHECK(entry.winner == "ours/c");
  CHECK(entry.find("ours/a")->note == Mentions{"not today"});
  CHECK(entry.find("ours/b")->note == Mentions{"out of luck"});
  CHECK_FALSE(entry.find("ours/b")->wrong);
}

TEST_CASE_FIXTURE(Tuning, "if every variant is wrong there is no winner, also the second time") {
  script().ours = {{"half", 10, Flaw::writes_half}};
  for (int run = 0; run < 2; ++run) {
    open();
    CHECK_THROWS_WITH(tune().require_winner(), doctest::Contains("ours/half"));
  }
}

TEST_CASE_FIXTURE(Tuning, "tuning again launches nothing, unless asked to") {
  script().ours = {{"a", 100}, {"b", 120}, {"wrong", 1, Flaw::wrong_once}};
  winner_of_new_process();
  CHECK(winner_of_new_process() == "ours/a");
  CHECK(launched().empty());
  tune("f32:2x4", /*again=*/true);
  CHECK(launched() == "a b");
}

TEST_CASE_FIXTURE(Tuning, "a change to the plugins retimes only what it touches") {
  script().ours = {{"a", 100}, {"b", 120}, {"c", 140}};
  REQUIRE(winner_of_new_process() == "ours/a");

  SUBCASE("an added plugin meets the incumbent alone") {
    script().theirs = {{"x", 50}, {"y", 300}};
    CHECK(winner_of_new_process() == "theirs/x");
    CHECK(launched() == "a x y");
  }
  SUBCASE("a rebuilt loser meets the incumbent alone") {
    script().ours[2].build = "2";
    CHECK(winner_of_new_process() == "ours/a");
    CHECK(launched() == "a c");
  }
  SUBCASE("a rebuilt winner meets the runner-up") {
    script().ours[0] = {.name = "a", .microseconds = 500, .build = "2"};
    CHECK(winner_of_new_process() == "ours/b");
    CHECK(launched() == "a b");
  }
  SUBCASE("a new order changes nothing") {
    std::ranges::reverse(script().ours);
    CHECK(winner_of_new_process() == "ours/a");
    CHECK(launched().empty());
  }
  SUBCASE("a winner that was disabled for a while wins again") {
    CHECK(winner_of_new_process("[variants.'ours/a']\nenabled = false") == "ours/b");
    CHECK(winner_of_new_process() == "ours/a");
  }
  SUBCASE("new times are put on the scale of the old, though the device is slower today") {
    for (MockKernel& kernel : script().ours) kernel.microseconds *= 2;
    script().theirs = {{"x", 220}};
    open();
    const core::TuningEntry entry = tune().entry;
    CHECK(entry.find("theirs/x")->time_us == Approx(110));
    CHECK(entry.find("ours/b")->time_us == Approx(120));
  }
  SUBCASE("an incumbent that proves wrong gives all the others another race") {
    script().ours[0].flaw = Flaw::writes_half;
    script().theirs = {{"x", 130}};
    CHECK(winner_of_new_process() == "ours/b");
  }
}

TEST_CASE_FIXTURE(Tuning, "a tie keeps the incumbent, and without one goes by priority and id") {
  script().ours = {{"b", 99.5}, {"a", 100}};
  CHECK(winner_of_new_process() == "ours/a");
  script().theirs = {{"x", 99.4, Flaw::none, AICF_PRIORITY_SPECIALISED}};
  CHECK(winner_of_new_process() == "ours/a");
  CHECK(dispatched() == "ours/a");
  CHECK(tune("f32:2x4", /*again=*/true).entry.winner == "ours/a");
  context->tuning().clear();
  CHECK(winner_of_new_process() == "theirs/x");
}

TEST_CASE_FIXTURE(Tuning, "another layout, alignment, dtype or aliasing is another entry") {
  script().ours = {{"a", 100}};
  open();
  for (const char* sample : {"f32:4x4", "f32:4x4.T", "f32:4x4+1", "f16:4x4", "f32:4x4 out=@x"}) {
    CAPTURE(sample);
    CHECK(tune(sample).raced.size() == 1);
  }
  CHECK(context->tuning().entries(core::TuningSource::kLocal).size() == 5);
}

TEST_CASE_FIXTURE(Tuning, "a pin outranks the winner") {
  script().ours = {{"a", 100}, {"b", 200}};
  CHECK(winner_of_new_process("[[pin]]\nvariant = 'ours/b'") == "ours/a");
  CHECK(dispatched() == "ours/b");
}

TEST_CASE_FIXTURE(Tuning, "a cache that cannot be written costs one warning, and winners serve") {
  script().ours = {{"a", 200}, {"b", 100}};
  cache_folder = scratch.write("a file", "") + "/cache";
  open();
  CHECK_FALSE(tune().stored);
  CHECK_FALSE(tune("f32:16").stored);
  CHECK(warnings.size() == 1);
  CHECK(dispatched() == "ours/b");
}

TEST_CASE_FIXTURE(Tuning, "aicf_tune on an in-place call leaves the caller's data untouched") {
  script().ours = {{"half", 1, Flaw::writes_half, AICF_PRIORITY_TUNED}, {"whole", 1}};
  open();
  std::vector<float> data{-1, 2, -3, 4, -5, 6, -7, 8};
  const std::vector<float> before = data;
  const Tensor tensor(data.data(), AICF_F32, {8});
  const aicf::Operands operands{tensor};
  const AicfRequest request = detail::request("relu", operands, operands, {});
  const AicfTuneOptions options{AICF_TUNE_OPTIONS_SIZE, 0, 0.001};

  REQUIRE(aicf_tune(&*context, &request, &options) == AICF_OK);
  CHECK(data == before);
  CHECK_FALSE(script().inputs_seen.contains(data.data()));
  CHECK(context->run(request) == "ours/whole");
}

TEST_CASE_FIXTURE(Tuning, "aicf_tune says what is wrong with a call") {
  open();
  const Tensor tensor(nullptr, AICF_F32, {8});
  const aicf::Operands operands{tensor};
  const AicfRequest request = detail::request("relu", operands, operands, {});
  const AicfTuneOptions negative{AICF_TUNE_OPTIONS_SIZE, 0, -1};
  CHECK(aicf_tune(nullptr, &request, nullptr) == AICF_INVALID_ARGUMENT);
  CHECK(aicf_tune(&*context, nullptr, nullptr) == AICF_INVALID_ARGUMENT);
  CHECK(aicf_tune(&*context, &request, &negative) == AICF_INVALID_ARGUMENT);
  CHECK(aicf_tune(&*context, &request, nullptr) == AICF_NOT_IMPLEMENTED);
  CHECK(aicf_last_error() == Mentions{"no variant runs relu"});
}
