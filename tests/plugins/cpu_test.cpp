// The CPU's suite: values_test.cpp with each instruction set, and the cpu plugin's threads.
#include <doctest/doctest.h>

#include <filesystem>
#include <thread>

#include "plugins/runner.hpp"
#include "support/messages.hpp"
#include "support/scratch.hpp"

#ifdef __linux__
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace aicf::test {
namespace {

/// `options` is a TOML table's contents. With `alone`, no other plugin is loaded.
Context cpu_context(const std::string& options, bool alone = true) {
  const Scratch scratch;
  const std::string manifest = std::string(alone ? "discover = false\n" : "") +
                               "[plugins.cpu]\nrequired = true\noptions = {" + options + "}\n";
  return Context(
      {.manifest = scratch.write("manifest.toml", manifest), .ignore_environment = true});
}

/// Each is large enough to be shared among threads.
const std::vector<std::string> kLargeProblems{
    "gemm f32:131x600 f32:600x290 bias=f32:290",
    "gemm bf16:300x541.T bf16:70x300.T",
    "gemm f64:5x70x260 f64:260x140",
    "gemm f16:3x2000 f16:900x2000.T",
    "gemm_quantized bf16:40x700 u4:300x700 f16:300x6",
    "gemm_grouped f32:90x300 f32:5x280x300 i32:5",
    "attention f32:2x4x70x32 f32:2x2x200x32 f32:2x2x200x32 causal=true",
    "gelu f32:300007",
    "reduce f32:700001",
    "reduce f32:300x700 axis=0",
    "softmax f32:90x1500"};

TEST_CASE("the cpu plugin's bits do not depend on its threads") {
  const Context one = cpu_context("threads = 1");
  const Context many = cpu_context("threads = 7");
  for (const std::string& line : kLargeProblems) {
    INFO(line);
    const Problem problem(line);
    const Values shared = run(many, problem);
    CHECK(first_wrong(problem.expected(), problem.operand("out").spec.dtype, shared) ==
          shared.size());
    CHECK(std::ranges::equal(shared, run(one, problem)));
  }
}

TEST_CASE("outputs that bypass the cache are right") {
  const Context context = cpu_context("threads = 2");
  for (const char* line : {"add f64:2100001 f64:1 out=f64:2100001+1",
                           "cast f16:2051x1027 out=f64:2051x1027@1030,1 dtype=f64"}) {
    const Problem problem(line);
    const Values got = run(context, problem);
    CHECK(first_wrong(problem.expected(), AICF_F64, got) == got.size());
  }
}

TEST_CASE("several callers share the cpu plugin's threads") {
  const Context context = cpu_context("threads = 3");
  const std::string line = "gemm f32:100x300 f32:300x200";
  const Values right = run(context, Problem(line));
  std::atomic<int> wrong = 0;
  std::vector<std::thread> callers(4);
  for (std::thread& caller : callers) {
    caller = std::thread([&] {
      const Problem problem(line);
      for (int i = 0; i < 10; ++i) wrong += run(context, problem) == right ? 0 : 1;
    });
  }
  for (std::thread& caller : callers) caller.join();
  CHECK(wrong == 0);
}

TEST_CASE("the cpu plugin names a wrong index, and writes nothing") {
  const Context context = cpu_context("threads = 1");
  const auto check = [&](const std::string& line, const std::string& message) {
    const Problem problem(line);
    try {
      run(context, problem);
      FAIL_CHECK("accepted ", line);
    } catch (const Error& error) {
      CHECK(error.status() == AICF_INVALID_ARGUMENT);
      CHECK(error.what() == Mentions{message});
    }
    const Values out = problem.get("out");
    CHECK(std::ranges::count(out, kUnwritten) == std::ssize(out));
  };
  const std::string dense = "attention f32:2x1x3x4 f32:2x1x5x4 f32:2x1x5x4 ";
  check(dense + "k_lengths=i32:2~5,6", "element 1 of k_lengths is 6, but must be from 0 to 5");
  check(dense + "k_starts=i32:2~0,-1", "element 1 of k_starts is -1, but must be from 0 to 5");
  check(dense + "k_lengths=i32:2~5,6 page_table=i32:2x2~0,9,1,2",
        "element 3 of page_table is 2, but must be from 0 to 1");
  const std::string ragged = "attention f32:1x1x3x4 f32:2x1x5x4 f32:2x1x5x4 q_offsets=i32:3~";
  check(ragged + "0,2,1", "element 2 of q_offsets is 1, but must be from 2 to 3");
  check(ragged + "-1,2,3", "element 0 of q_offsets is -1, but must be from 0 to 3");
  const std::string grouped = "gemm_grouped f32:4x2 f32:2x3x2 i32:2~";
  check(grouped + "3,2", "element 1 of ends is 2, but must be from 3 to 4");
  check(grouped + "3,5", "element 1 of ends is 5, but must be from 3 to 4");
}

TEST_CASE("the cpu plugin names a wrong option") {
  const auto failure = [](const std::string& options) -> std::string {
    try {
      cpu_context(options);
    } catch (const Error& error) {
      return error.what();
    }
    return "";
  };
  CHECK(failure("thread = 2") == Mentions{"the option thread = 2 is unknown"});
  CHECK(failure("threads = -1") == Mentions{"must be an integer from 0 to 1024"});
  CHECK(failure("threads = '2'") == Mentions{"must be an integer"});
  CHECK(failure("instruction_set = 'sse'") == Mentions{"must be portable, avx2 or avx512"});
}

#ifdef __linux__

TEST_CASE("offsets past 2^31 elements are right") {
  // Only the pages that hold elements are ever touched.
  const std::string far = "f16:2x40@2147483700,1";
  for (const std::string& line :
       {"add " + far + " f16:40", "relu f16:2x40 out=" + far, "cast " + far + " dtype=f32",
        "reduce " + far, "reduce " + far + " axis=0", "softmax " + far + " axis=0",
        "rms_norm " + far, "layer_norm f16:2x40 out=" + far, "gemm " + far + " f16:40x8",
        "gemm f16:2x2 " + far, "gemm f16:2x8 f16:8x40 out=" + far}) {
    check_variants(line);
  }
}

ptrdiff_t thread_count() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

/// A joined thread may be listed for a moment longer.
bool thread_count_becomes(ptrdiff_t count) {
  for (int wait = 0; wait < 1000 && thread_count() != count; ++wait) usleep(10000);
  return thread_count() == count;
}

/// The exit status of a child that runs `body`, or -1 if it crashes or hangs.
int in_child(const std::function<int()>& body) {
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);
    _exit(body());
  }
  int status = 0;
  waitpid(child, &status, 0);
  return WIFEXITED(status) ? WEXITSTATUS(status) : -1;
}

TEST_CASE("the cpu plugin's threads start when needed, and end with the context") {
  const Problem large("gelu f32:600000");
  CHECK(in_child([&] {  // where no other threads come and go
          {
            const Context context = cpu_context("threads = 4");
            run(context, Problem("gelu f32:1000"));
            if (thread_count() != 1) return 1;
            run(context, large);
            if (thread_count() != 4) return 2;
          }
          return thread_count_becomes(1) ? 0 : 3;
        }) == 0);
}

TEST_CASE("a forked child gets threads of its own, and can end the context") {
  auto context = std::make_unique<Context>(cpu_context("threads = 3"));
  const Problem problem("gelu f32:600000");
  const Values right = run(*context, problem);
  CHECK(in_child([&] {
          const bool works = run(*context, problem) == right && thread_count() == 3;
          context.reset();
          return works ? 0 : 1;
        }) == 0);
  CHECK(in_child([&] {
          context.reset();
          return 0;
        }) == 0);
  CHECK(std::ranges::equal(run(*context, problem), right));
}

#endif

}  // namespace

AicfDevice suite_device() { return cpu(); }

/// They are never destroyed, so the suite also exits while the cpu plugin's threads are alive.
const std::vector<Context>& suite_contexts() {
  static const auto& contexts = *[] {
    auto* made = new std::vector<Context>;
    made->push_back(cpu_context("threads = 3", false));
    made->push_back(cpu_context("threads = 1, instruction_set = 'avx2'"));
    made->push_back(cpu_context("threads = 1, instruction_set = 'portable'"));
    return made;
  }();
  return contexts;
}

}  // namespace aicf::test
