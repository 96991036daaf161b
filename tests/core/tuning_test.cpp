// The tuning cache: what it makes dispatch choose, and what its file survives.
#ifndef _WIN32
#include <sys/resource.h>
#include <unistd.h>
#endif

#include <cmath>
#include <csignal>
#include <random>
#include <thread>

#include "core/model/bucket.hpp"
#include "rig.hpp"

namespace aicf::test {
namespace {

using core::Rule;
using core::TuningSource;

struct Tuned : Rig {
  Tuned() { start(); }

  [[nodiscard]] size_t stored() const {
    return context->tuning().entries(TuningSource::kLocal).size();
  }
  bool store_length(int length) const {
    return context->tuning().store(entry("relu f32:" + std::to_string(length), {{"mock/a", 1}}));
  }
  [[nodiscard]] std::string file() const { return contents_of(context->tuning().path()); }
  void replace_file(const std::string& text) const { scratch.write("cache/tuning-1.tsv", text); }

  Mock& a = add("mock/a");
  Mock& b = add("mock/b");
  Mock& usual = add("other/usual", AICF_PRIORITY_TUNED);
};

TEST_CASE_FIXTURE(Tuned, "a stored winner serves, now and in the next process") {
  CHECK(run(kRelu) == "other/usual");
  tune(kRelu, {{"mock/b", 2}, {"mock/a", 1.99}, {"other/usual", 5}});
  for (int i = 0; i < 2; ++i) {
    CHECK(run(kRelu) == "mock/b");
    CHECK(fate(kRelu, "mock/b") == "chosen: won when this problem was tuned, at 2 us");
    CHECK(fate(kRelu, "mock/a") == "outranked: tied, at 1.99 us");
    CHECK(fate(kRelu, "other/usual") == "slower: is 2.50x slower, at 5 us");
    start();
  }
}

TEST_CASE_FIXTURE(Tuned, "a winner whose fingerprint or content has changed is never used") {
  tune(kRelu, {{"mock/b", 1}});
  tune("relu f16:64", {{"mock/a", 1}});
  b.info.fingerprint = "rebuilt";
  start();
  CHECK(run(kRelu) == "other/usual");
  CHECK(run("relu f32:65") == "other/usual");
  CHECK(fate(kRelu, "mock/b") == "stale: has changed since this problem was tuned");
  CHECK(run("relu f16:64") == "mock/a");

  core::TuningEntry of_other_file = entry(kRelu, {{"mock/b", 1}});
  of_other_file.timings[0].content_hash ^= 1;
  context->tuning().store(of_other_file);
  CHECK(run(kRelu) == "other/usual");
}

TEST_CASE_FIXTURE(Tuned, "a changed winner that priority picks again is shown to be stale") {
  tune(kRelu, {{"other/usual", 1}, {"mock/a", 2}});
  usual.info.fingerprint = "rebuilt";
  start();
  CHECK(fate(kRelu, "other/usual") == Mentions{"chosen: gave the highest priority"});
  CHECK(fate(kRelu, "other/usual") == Mentions{"its timing is stale"});
}

TEST_CASE_FIXTURE(Tuned, "the next fastest takes over from a winner that is disabled") {
  tune(kRelu, {{"mock/b", 1}, {"other/usual", 3}, {"mock/a", 2}});
  start("[variants.'mock/b']\nenabled = false");
  CHECK(run(kRelu) == "mock/a");
}

TEST_CASE_FIXTURE(Tuned,
                  "a variant that was wrong is passed over until it changes, even if pinned") {
  const char* pin = "[[pin]]\nvariant = 'other/usual'";
  start(pin);
  CHECK(run(kRelu) == "other/usual");
  tune(kRelu, {{"other/usual", 0}});
  CHECK(run(kRelu) == "mock/a");
  CHECK(fate(kRelu, "other/usual") == "wrong: gave a wrong result on this problem");
  CHECK(run(kRelu, "other/usual") == "other/usual");
  CHECK(run("relu f32:65") == "other/usual");
  usual.info.fingerprint = "mended";
  start(pin);
  CHECK(run(kRelu) == "other/usual");
}

TEST_CASE_FIXTURE(Tuned,
                  "a new shape takes the nearest winner of its class and device, if it fits") {
  tune("relu f32:1024", {{"mock/a", 1}});
  tune("relu f32:4096", {{"mock/b", 1}, {"mock/a", 2}});
  CHECK(run("relu f32:2047") == "mock/a");
  CHECK(run("relu f32:2049") == "mock/b");
  CHECK(fate("relu f32:2049", "mock/b") ==
        "chosen: won on the nearest tuned problem, relu f32:4096");
  for (const char* other_class : {"relu f16:1024", "relu f32:1024@-1"}) {
    CHECK(rule(other_class) == Rule::kPriority);
  }
  b.on_supported = [](const sdk::Call&) { return sdk::unsupported("needs whole tiles"); };
  CHECK(run("relu f32:4097") == "other/usual");

  core::TuningEntry elsewhere = entry("relu f16:16", {{"mock/a", 1}});
  elsewhere.device = "another model";
  context->tuning().store(elsewhere);
  CHECK(rule("relu f16:16") == Rule::kPriority);
}

TEST_CASE_FIXTURE(Tuned, "a tuned neighbour decides only when it is near") {
  tune("relu f32:64", {{"mock/a", 1}});
  for (const char* near : {"relu f32:16", "relu f32:256"}) CHECK(run(near) == "mock/a");
  for (const char* far : {"relu f32:15", "relu f32:257"}) CHECK(rule(far) == Rule::kPriority);
}

TEST_CASE_FIXTURE(Tuned, "a neighbour lifts a fallback over other fallbacks alone") {
  add("mock/plain", AICF_PRIORITY_FALLBACK);
  add("mock/plainer", AICF_PRIORITY_FALLBACK - 1);
  start();
  tune(kRelu, {{"mock/plainer", 1}, {"mock/b", 2}, {"other/usual", 3}});
  CHECK(run(kRelu) == "mock/plainer");
  CHECK(run("relu f32:65") == "mock/b");
  start("[variants.'*']\nenabled = false\n[variants.'mock/plain*']\nenabled = true");
  CHECK(run("relu f32:65") == "mock/plainer");
}

TEST_CASE_FIXTURE(Tuned, "what was tuned at one address that malloc gives is tuned at them all") {
  for (const char* tuned : {"relu f32:4x16", "relu f32:4x16+8 out=f32:4x16+4"}) {
    context->tuning().clear();
    tune(tuned, {{"mock/b", 1}});
    for (const char* same : {"relu f32:4x16", "relu f32:4x16+4", "relu f32:4x16 out=f32:4x16+32"}) {
      CHECK(rule(same) == Rule::kTuned);
    }
    CHECK(rule("relu f32:4x16+2") == Rule::kNearestTuned);
  }
  tune("relu f32:8@16", {{"mock/b", 1}});
  CHECK(rule("relu f32:8@32") == Rule::kNearestTuned);
}

TEST_CASE_FIXTURE(Tuned, "an unaligned problem takes an aligned one's result only on the CPU") {
  CHECK(run("relu f32:64+2") == "other/usual");
  tune(kRelu, {{"mock/b", 1}});
  CHECK(run("relu f32:64+2") == "mock/b");
  tune("relu f32:100+2", {{"mock/a", 1}});
  CHECK(run("relu f32:65+2") == "mock/a");  // its own class comes first

  device = &core::Device::described(90);
  tune(kRelu, {{"mock/b", 1}});
  CHECK(context->tuning().nearest(problem("relu f32:65"), true).has_value());
  CHECK_FALSE(context->tuning().nearest(problem("relu f32:65+2"), true).has_value());
}

TEST_CASE_FIXTURE(Tuned, "a stale entry at one address hides no current one at another") {
  tune("relu f32:64+4", {{"mock/b", 1}});
  b.info.fingerprint = "rebuilt";
  start();
  tune(kRelu, {{"mock/a", 1}, {"mock/b", 2}});
  CHECK(rule("relu f32:64+4") == Rule::kTuned);
  CHECK(run("relu f32:64+4") == "mock/a");
}

TEST_CASE("buckets are exact up to 8, and then three to each doubling") {
  std::vector<int64_t> ends;
  for (int64_t size = 1; size <= 128; ++size) {
    const int step = core::bucket_of(size + 1) - core::bucket_of(size);
    REQUIRE((step == 0 || step == 1));
    if (step == 1) ends.push_back(size);
  }
  CHECK(ends == std::vector<int64_t>{1,  2,  3,  4,  5,  6,  7,  8,  10, 12,
                                     16, 20, 24, 32, 40, 48, 64, 80, 96, 128});
  CHECK(core::bucket_of(INT64_MAX) > core::bucket_of(int64_t{1} << 62));
}

TEST_CASE_FIXTURE(Tuned,
                  "a neighbour in the problem's own bucket decides before a nearer one outside") {
  tune("relu f32:64", {{"mock/a", 1}});
  tune("relu f32:80", {{"mock/b", 1}});
  CHECK(run("relu f32:66") == "mock/b");
  CHECK(run("relu f32:50") == "mock/a");
  CHECK(run("relu f32:30") == "mock/a");
  CHECK(run("relu f32:300") == "mock/b");
}

TEST_CASE_FIXTURE(Tuned, "tuning drops only the plans whose variant changes") {
  tune("relu f32:4096", {{"other/usual", 1}});
  const auto run_all = [&] {
    for (const char* text : {kRelu, "relu f32:65", "relu f32:4000", "relu f16:64"}) run(text);
  };
  run_all();
  tune(kRelu, {{"mock/a", 1}});
  run_all();
  CHECK(usual.prepared == 4);
  CHECK(a.prepared == 2);
  CHECK(eventually([&] { return usual.released == 2; }));
}

TEST_CASE_FIXTURE(Tuned, "an entry stored while a plan is being made is not missed") {
  usual.on_prepare = [&](const sdk::Call&) { tune(kRelu, {{"mock/a", 1}}); };
  CHECK(run(kRelu) == "other/usual");
  CHECK(run(kRelu) == "mock/a");
}

TEST_CASE_FIXTURE(Tuned, "an entry survives its line, whatever its text holds") {
  core::TuningEntry odd = entry("gemm f32:4x8 f32:8x2", {{"mock/a", 1.0 / 3}, {"mock/b", 0}});
  odd.timings[0].fingerprint = "tab\t line\n return\r slash\\t \\";
  odd.timings[1].note = "élément 3";
  const std::string line = to_line(odd);
  CHECK(line.find('\n') == std::string::npos);
  CHECK(core::parse_line(line) == odd);
  CHECK(core::parse_line(line + "\r") == odd);
  for (size_t i = 0; i < line.size(); ++i) {
    std::string damaged = line;
    damaged[i] ^= 1;
    REQUIRE_FALSE(core::parse_line(damaged));
    REQUIRE_FALSE(core::parse_line(line.substr(0, i)));
  }
}

TEST_CASE_FIXTURE(Tuned, "an export is shipped through the manifest, or imported") {
  const std::string shipped = scratch.path("shipped");
  tune(kRelu, {{"mock/a", 1}});
  CHECK(context->tuning().export_to(shipped) == 1);
  const std::string exported = contents_of(shipped);
  CHECK(context->tuning().clear() == 1);
  CHECK(run(kRelu) == "other/usual");

  start("tuning_caches = ['" + shipped + "']");
  CHECK(run(kRelu) == "mock/a");
  tune(kRelu, {{"mock/b", 1}});
  CHECK(run(kRelu) == "mock/b");
  context->tuning().clear();
  CHECK(run(kRelu) == "mock/a");
  CHECK(contents_of(shipped) == exported);

  start();
  CHECK(run(kRelu) == "other/usual");
  CHECK(context->tuning().import_from(shipped) == 1);
  CHECK(run(kRelu) == "mock/a");
  CHECK(refusal_of([&] { context->tuning().import_from(scratch.write("notes", "hello")); }) ==
        Mentions{"no tuning file"});
  CHECK(messages().empty());
  start("tuning_caches = ['" + scratch.path("missing") + "']");
  CHECK(run(kRelu) == "mock/a");
  CHECK(messages().size() == 1);
}

TEST_CASE_FIXTURE(Tuned, "a corrupt file costs one warning, its good entries serve, and it heals") {
  for (int length : {1, 2, 3}) store_length(length);
  std::string text = file();
  text[text.size() / 2] ^= 1;
  replace_file(std::string("\0\xff junk\n", 8) + text);
  start();
  CHECK(stored() == 2);
  CHECK(rule("relu f32:3") == Rule::kTuned);
  CHECK(store_length(4));
  start();
  CHECK(stored() == 3);
  CHECK(messages().size() == 1);
}

TEST_CASE_FIXTURE(Tuned, "a write cut short at any byte loses no finished entry") {
  store_length(1);
  const size_t first = file().size();
  store_length(2);
  const std::string whole = file();
  for (size_t size = first; size < whole.size(); ++size) {
    replace_file(whole.substr(0, size));
    REQUIRE(store_length(3));
    context->tuning().reread({});
    REQUIRE(stored() == (size + 1 == whole.size() ? 3 : 2));
  }
  CHECK(messages().empty());
}

TEST_CASE_FIXTURE(Tuned,
                  "a folder that cannot be written costs one warning, and calls still work") {
  options.cache_folder = scratch.write("a file", "") + "/cache";  // even root cannot make this
  start();
  CHECK_FALSE(store_length(64));
  CHECK_FALSE(store_length(65));
  CHECK(run(kRelu) == "mock/a");
  REQUIRE(messages().size() == 1);
  CHECK(messages()[0] == Mentions{"cannot be saved"});
}

#ifndef _WIN32  // fork
TEST_CASE_FIXTURE(Tuned, "a full disk costs one warning, and leaves the file sound") {
  store_length(1);
  const std::string before = file();
  const Child child([&] {
    const rlimit limit{before.size() + 20, before.size() + 20};
    std::signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &limit);
    const bool saved = store_length(64) || store_length(65);
    return !saved && messages().size() == 1 && run(kRelu) == "mock/a" ? 0 : 1;
  });
  CHECK(child.exit_code() == 0);
  CHECK(file() == before);
}

TEST_CASE_FIXTURE(Tuned, "eight writers lose no finished entry, though each is killed in the end") {
  std::vector<Child> writers;
  writers.reserve(8);
  for (int writer = 0; writer < 8; ++writer) {
    writers.emplace_back([&] {
      for (int i = 1; i <= 20; ++i) {
        for (int again = 0; again < 5; ++again) store_length(100 * writer + i);  // forces rewrites
      }
      std::thread([&] {
        while (true) store_length(9999);
      }).detach();
      std::this_thread::sleep_for(std::chrono::microseconds(300 * writer));
      return std::raise(SIGKILL);
    });
  }
  for (const Child& writer : writers) CHECK(writer.exit_code() == -1);
  store_length(9999);
  start();
  CHECK(stored() == 8 * 20 + 1);
  CHECK(messages().empty());
}
#endif

TEST_CASE_FIXTURE(Tuned,
                  "writers that each have the file open lose no entry, even as it is rewritten") {
  {
    std::vector<std::jthread> writers(4);
    for (int writer = 0; writer < 4; ++writer) {
      writers[writer] = std::jthread([&, writer] {
        core::TuningCache cache(context->cache_folder(), {}, core::Log());
        for (int i = 0; i < 150; ++i) {
          cache.store(
              entry("relu f32:" + std::to_string(100 * writer + i / 15 + 1), {{"mock/a", 1}}));
        }
      });
    }
  }
  start();
  CHECK(stored() == 4 * 10);
  CHECK(messages().empty());
}

TEST_CASE_FIXTURE(Tuned, "a reload takes up what another context tuned, and what is shipped now") {
  const std::string shipped = scratch.write("shipped.tsv", "");
  start("tuning_caches = ['" + shipped + "']");
  REQUIRE(run(kRelu) == "other/usual");
  const core::Context other(options);
  other.tuning().store(entry(kRelu, {{"mock/b", 1}, {"mock/a", 2}}));
  SUBCASE("local") {}
  SUBCASE("shipped") {
    other.tuning().export_to(shipped);
    other.tuning().clear();
  }
  CHECK(run(kRelu) == "other/usual");
  context->reload();
  CHECK(run(kRelu) == "mock/b");
}

TEST_CASE_FIXTURE(Tuned, "a reload keeps entries that could not be saved") {
  options.cache_folder = scratch.write("a file", "") + "/cache";
  start();
  CHECK_FALSE(context->tuning().store(entry(kRelu, {{"mock/b", 1}, {"mock/a", 2}})));
  context->reload();
  CHECK(run(kRelu) == "mock/b");
}

TEST_CASE_FIXTURE(Tuned, "the file does not grow as one problem is tuned again and again") {
  for (int i = 0; i < 500; ++i) store_length(1);
  CHECK(std::ranges::count(file(), '\n') < 70);
}

}  // namespace
}  // namespace aicf::test
