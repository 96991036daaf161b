// AICF_RECORD.
#include <csignal>
#include <map>

#include "core/store/recorder.hpp"
#include "formats/workload.hpp"
#include "platform/locked_file.hpp"
#include "rig.hpp"

namespace aicf::test {
namespace {

using Counts = std::map<std::string, int64_t>;

struct Recording : Rig {
  Recording() {
    add("mock/relu").info.flags = AICF_VARIANT_IN_PLACE;
    add("mock/gemm").info = {.name = "gemm", .op = "gemm", .understands = "bias alpha"};
    options.ignore_environment = false;
  }

  [[nodiscard]] Counts counts() const {
    Counts found;
    for (const auto& recorded : formats::parse_workload(contents_of(path), path)) {
      CHECK(found.emplace(to_string(recorded.problem), recorded.count).second);
    }
    return found;
  }

  void record_one_call() {
    start();
    run("relu f32:1");
    stop();
  }

  std::string path = scratch.path("calls.toml");
  ScopedVariable variable{"AICF_RECORD", path};
};

TEST_CASE_FIXTURE(Recording, "each distinct problem is written down whole, with its count") {
  const Counts calls{{"gemm bf16:16x64 bf16:32x64.T bias=bf16:32 alpha=2", 3},
                     {"relu f32:4x6@8,-1+1", 1},
                     {"relu f32:8 out=@x", 2}};
  options.plan_capacity = 1;
  start();
  for (int round = 0; round < 3; ++round) {
    for (const auto& [text, count] : calls) {
      if (round < count) run(text);
    }
  }
  run("relu f32:0");
  CHECK(try_run("silu f32:4").status == AICF_NOT_IMPLEMENTED);
  CHECK(eventually([&] { return counts() == calls; }));  // while the program is still running
  stop();
  CHECK(counts() == calls);
}

#ifndef _WIN32  // fork
TEST_CASE_FIXTURE(Recording, "processes add to one file, and a child does not repeat its parent") {
  options.idle_time = std::chrono::minutes(1);
  start();
  for (int i = 0; i < 5; ++i) run("relu f32:1");
  std::vector<Child> children;
  while (children.size() < 4) {
    children.emplace_back([&] {
      for (int i = 0; i < 10; ++i) run("relu f32:" + std::to_string(1 + i % 2));
      stop();
      return 0;
    });
  }
  children.emplace_back([&]() -> int {
    for (int i = 0; i < 3; ++i) run("relu f32:3");
    exit_from_child();  // with the context alive
  });
  for (const Child& child : children) CHECK(child.exit_code() == 0);
  stop();
  CHECK(counts() == Counts{{"relu f32:1", 25}, {"relu f32:2", 20}, {"relu f32:3", 3}});
}

TEST_CASE_FIXTURE(Recording, "a forked worker's calls are counted, however it ends") {
  start();
  for (const bool is_killed : {false, true}) {
    const Child worker([&] {
      for (int i = 0; i < 3; ++i) run(is_killed ? "relu f32:1" : "relu f32:2");
      run("relu f32:3");
      if (is_killed) std::raise(SIGKILL);
      std::_Exit(0);
      return 1;
    });
    CHECK(worker.exit_code() == (is_killed ? -1 : 0));
  }
  stop();
  CHECK(counts() == Counts{{"relu f32:1", 3}, {"relu f32:2", 3}, {"relu f32:3", 2}});
}

TEST_CASE_FIXTURE(Recording, "a process that is killed at once has left its problems") {
  options.idle_time = std::chrono::minutes(1);
  for (const char* own : {"relu f32:2", "relu f32:3"}) {
    const Child worker([&] {
      start();
      run("relu f32:1");
      run(own);
      return std::raise(SIGKILL);
    });
    CHECK(worker.exit_code() == -1);
  }
  const Counts once_each{{"relu f32:1", 1}, {"relu f32:2", 1}, {"relu f32:3", 1}};
  CHECK(counts() == once_each);
  record_one_call();
  CHECK(counts() == once_each);
}
#endif

TEST_CASE_FIXTURE(Recording, "one shape is one problem at every address that malloc gives") {
  start();
  for (const char* text : {"relu f32:8+4", "relu f32:8", "relu f32:8+16 out=f32:8+8"}) run(text);
  run("relu f32:8+2");
  stop();
  CHECK(counts() == Counts{{"relu f32:8", 3}, {"relu f32:8+2", 1}});
}

TEST_CASE_FIXTURE(Recording,
                  "calls go on while another holds the record's lock, and none is lost") {
  record_one_call();
  start();
  {
    const platform::LockedFile held(path, platform::LockedFile::Mode::kWrite);
    for (const char* text : {"relu f32:1", "relu f32:2", "relu f32:2"}) run(text);
#ifndef _WIN32
    CHECK(counts().contains("relu f32:2"));
#endif
  }
  stop();
  CHECK(counts() == Counts{{"relu f32:1", 2}, {"relu f32:2", 2}});
  CHECK(messages().empty());
}

TEST_CASE_FIXTURE(Recording, "the record is bounded, with one warning") {
  start();
  for (size_t length = 1; length <= core::Recorder::kMaxProblems + 10; ++length) {
    run("relu f32:2@" + std::to_string(length));
  }
  stop();
  CHECK(counts().size() == core::Recorder::kMaxProblems);
  CHECK(messages().size() == 1);
}

TEST_CASE_FIXTURE(Recording, "growing lengths are recorded by bucket, with all their calls") {
  start();
  for (int length = 1; length <= 2000; ++length) run("relu f32:" + std::to_string(length));
  stop();
  int64_t calls = 0;
  for (const auto& [problem, count] : counts()) calls += count;
  CHECK(counts().size() == 32);
  CHECK(calls == 2000);
}

TEST_CASE_FIXTURE(Recording, "an empty file is recorded into, and a later run adds to the record") {
  scratch.write("calls.toml", "");
  record_one_call();
  record_one_call();
  CHECK(counts() == Counts{{"relu f32:1", 2}});
}

TEST_CASE_FIXTURE(Recording, "what a person wrote is left as it is, and calls still work") {
  std::string text;
  SUBCASE("no workload") { text = "my notes"; }
  SUBCASE("a workload") { text = "case = [{op = 'relu', inputs = ['f32:8']}]\n"; }
  SUBCASE("only a comment") { text = "# shapes to come\n"; }
  SUBCASE("a record with a comment") {
    record_one_call();
    text = contents_of(path) + "# the slow one\n";
  }
  scratch.write("calls.toml", text);
  start();
  CHECK(run("relu f32:1") == "mock/relu");
  CHECK(run("relu f32:2") == "mock/relu");
  stop();
  CHECK(contents_of(path) == text);
  CHECK(messages().size() == 1);
}

}  // namespace
}  // namespace aicf::test
