// The rules by which a foreign variant comes to serve, with no option set.
#include <future>
#include <thread>

#include "core/gate/coverage.hpp"
#include "host.hpp"

#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

namespace aicf::test {
namespace {

const std::string kFirst = "suspect/first";
const std::string kSecond = "suspect/second";

/// For what another thread brings about. It gives up long after that should have happened.
template <class Condition>
bool comes_true(const Condition& condition) {
  for (int tries = 0; tries < 6000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return condition();
}

TEST_CASE("a variant is checked when it is first chosen, verified on each problem, and only once") {
  Host host;
  host.drop("none");
  {
    const core::Context context(host.options(false));
    CHECK(host.take_log() != Mentions{"gate: checking"});
    CHECK(server_of(context, 100) == kFirst);
    CHECK(host.take_log() ==
          "gate: checking suspect/first\ngate: verifying suspect/first on relu(f32[100])\n");
    CHECK(server_of(context, 101) == kFirst);
    CHECK(host.take_log() == "gate: verifying suspect/first on relu(f32[101])\n");
    context.tuning().export_to(host.path("shipped"));
  }
  const core::Context later(host.options(false));
  CHECK(server_of(later, 101) == kFirst);
  CHECK(!host.examined());

  Host target("tuning_caches = ['shipped']");
  target.drop("none");
  target.write("shipped", contents_of(host.path("shipped")));
  CHECK(server_of(core::Context(target.options(false)), 100) == kFirst);
  CHECK(target.log() == "");
}

TEST_CASE(
    "a variant that fails its check never serves, unless it is forced or the gate is lowered") {
  for (const auto& [fault, reason] : {std::pair{"first_only wrong", "[values]"},
                                      {"first_only launch_crashes", "[crash] launch crashed"},
                                      {"first_only does_not_compile", "[prepare]"},
                                      {"first_only overruns", ""}}) {
    Host host("[[pin]]\nvariant = 'suspect/first'");
    host.drop(fault);
    for (const bool first_time : {true, false}) {
      CHECK(server_of(core::Context(host.options(false)), 100) == kSecond);
      CHECK(host.log() == Mentions{std::string("since suspect/first is barred: ") + reason});
      CHECK(host.examined() == first_time);
      host.take_log();
    }
  }
  Host host("gate = 'load'");
  host.drop("wrong");
  CHECK(server_of(core::Context(host.options(false)), 100) == kFirst + ", wrongly");
  host.configure("");
  CHECK(server_of(core::Context(host.options(false)), 100) == Mentions{"no variant runs"});
  host.configure("gate = 'off'");
  const core::Context context(host.options(false));
  CHECK(server_of(context, 100) == Mentions{"is barred"});
  CHECK(server_of(context, 100, "suspect/first") == kFirst + ", wrongly");
}

TEST_CASE("a fault that lives in one shape is found before that shape is served, and bars all") {
  for (const auto& [fault, length] : {std::pair{"wrong", 12347},
                                      {"wrong", 1000033},
                                      {"overruns", 12347},
                                      {"overruns", 1000033},
                                      {"launch_crashes", 12347},
                                      {"launch_hangs", 12347}}) {
    CAPTURE(fault);
    CAPTURE(length);
    Host host("gate_timeout = 4");
    host.drop("first_only only_at=" + std::to_string(length) + " " + fault);
    const core::Context context(host.options(false));
    CHECK(server_of(context, 100) == kFirst);
    CHECK(server_of(context, length) == kSecond);
    CHECK(host.log() == Mentions{"in relu f32:" + std::to_string(length)});
    CHECK(server_of(context, 100) == kSecond);
    CHECK(server_of(core::Context(host.options(false)), 100) == kSecond);
  }
}

TEST_CASE("a bar reaches the cached plans of others that share the cache") {
  Host host("gate = 'load'");
  host.drop("none");
  const core::Context serving(host.options(false));
  CHECK(server_of(serving, 100) == kFirst);
  const core::Context other(host.options(false));
#ifndef _WIN32
  const pid_t worker = fork();
  if (worker == 0) _exit(comes_true([&] { return server_of(serving, 100) == kSecond; }) ? 0 : 1);
#endif
  const core::LoadedVariant& loser = other.registry()->variant(kFirst);
  const formats::ProblemSpec spec = formats::parse_sample(loser.descriptor().op, "f32:100");
  other.bar(loser, other.registry()->problem(spec, core::Device::cpu()), "it lost a race");
  CHECK(comes_true([&] { return server_of(serving, 100) == kSecond; }));
#ifndef _WIN32
  int status = 1;
  waitpid(worker, &status, 0);
  CHECK(status == 0);
#endif
  host.drop("rebuilt");
  CHECK(server_of(core::Context(host.options(false)), 100) == kFirst);
}

TEST_CASE("what is proven is the build that was loaded, whatever its file holds by then") {
  Host host;
  host.drop("first_only wrong");
  const core::Context context(host.options(false));
  host.drop("init_crashes");
  CHECK(server_of(context, 100) == kSecond);
}

TEST_CASE("a reload whose build is wrong on a problem in use hands that problem to no such build") {
  Host host;
  host.drop("none");
  core::Context context(host.options(kLive));
  for (const int length : {100, 12347}) CHECK(server_of(context, length) == kFirst);
  host.drop("first_only only_at=12347 wrong");
  context.reload();
  for (const int length : {100, 12347}) CHECK(server_of(context, length) == kSecond);
}

TEST_CASE("threads that come and go share one check, and each waits for it") {
  Host host;
  host.drop("none");
  const core::Context context(host.options(false));
  for (int round = 0; round < 2; ++round) {
    std::vector<std::future<std::string>> calls(4);
    for (int i = 0; i < 4; ++i) {
      calls[i] = std::async(std::launch::async, server_of, std::cref(context), 10 * round + i + 1,
                            nullptr);
    }
    for (auto& call : calls) CHECK(call.get() == kFirst);
  }
  CHECK(host.log().find("gate: checking") == host.log().rfind("gate: checking"));
}

TEST_CASE("a variant that takes only a shape that the checker lacks is checked on that shape") {
  Host host;
  host.drop("takes_only only_at=12347");
  CHECK(server_of(core::Context(host.options(false)), 12347) == kFirst);
  host.drop("takes_only only_at=12347 wrong");
  CHECK(server_of(core::Context(host.options(false)), 12347) == Mentions{"is barred: [values]"});
}

TEST_CASE("a full machine keeps a right variant from serving, but not for good") {
  Host host;
  host.drop("none");
  for (const int length : {100, 101}) {  // first in its check, and then in a verification
    {
      const ScopedVariable scarce("SUSPECT_LACKS_MEMORY", "launch");
      CHECK(server_of(core::Context(host.options(false)), length) ==
            Mentions{"could not be proven right: [launch]"});
    }
    CHECK(server_of(core::Context(host.options(false)), length) == kFirst);
  }
}

#ifndef _WIN32
TEST_CASE("a verdict covers the plugin's dependencies") {
  Host host;
  host.drop_bytes(built_library("tests/gate/dependent_suspect"));
  const auto start_with = [&](const char* fault) {
    host.write("lib/libsuspect_helper.so", with_fault("tests/gate/libsuspect_helper", fault));
    const core::Context context(host.options(false));
    return server_of(context, 100) + Host::state_of(context);
  };
  CHECK(start_with("none").starts_with(kFirst));
  CHECK(start_with("constructor") == Mentions{"loading it crashed"});
  CHECK(start_with("init_crashes") == Mentions{"`init` crashed"});
  CHECK(start_with("first_only wrong").starts_with(kSecond));
  host.take_log();
  CHECK(start_with("none").starts_with(kFirst));
  CHECK(!host.examined());
}

TEST_CASE("a dependency that is replaced under a process does not vouch for the one that it runs") {
  Host host;
  host.drop_bytes(built_library("tests/gate/dependent_suspect"));
  host.write("lib/libsuspect_helper.so", with_fault("tests/gate/libsuspect_helper", "wrong"));
  const core::Context context(host.options(false));
  host.write("lib/libsuspect_helper.so", with_fault("tests/gate/libsuspect_helper", "none"));
  CHECK(server_of(context, 100) == Mentions{"no variant runs"});
}
#endif

TEST_CASE("problems go by bucket once their family has had its second, and only along the batch") {
  Host host;
  const core::Context context(host.options(false));
  const auto gemm = [&](const std::string& sample, uint64_t build = 1) {
    return core::verification_of(
        context.registry()->problem(formats::parse_sample("gemm", sample), core::Device::cpu()), 0,
        build);
  };
  const auto of_rows = [&](int m) { return gemm("f32:" + std::to_string(m) + "x64 f32:64x48"); };
  core::VerifiedFamily quick;
  quick.add(of_rows(1001));
  CHECK(quick.covers(of_rows(1001)));
  CHECK(!quick.covers(of_rows(1003)));

  core::VerifiedFamily slow;
  int verified = 0;
  for (int m = 1; m <= 5000; ++m) {
    core::Verification verification = of_rows(m);
    REQUIRE(verification.family == of_rows(1).family);
    if (slow.covers(verification)) {
      REQUIRE((m > 32 && m != 40 && m != 1024 && m != 1025));
      continue;
    }
    verification.microseconds = 1'000'000;
    slow.add(verification);
    ++verified;
  }
  CHECK(verified == 32 + 2 * 2 + 6 * 3);

  const core::Verification plain = of_rows(1001);
  for (const char* other : {"f32:1001x64 f32:64x49", "f32:1001x65 f32:65x48",
                            "f32:1001x64 f32:48x64.T", "f16:1001x64 f16:64x48",
                            "f32:1001x64+1 f32:64x48", "f32:1001x64 f32:64x48 activation=relu"}) {
    CHECK(gemm(other).family != plain.family);
  }
  CHECK(gemm("f32:1001x64 f32:64x48", 2).family != plain.family);
  CHECK(gemm("f32:1001x64@72,1 f32:64x48").bucket != plain.bucket);
  CHECK(to_line(gemm("f32:1001x64+8 f32:64x48")) == to_line(plain));
}

}  // namespace
}  // namespace aicf::test
