// Plugins that only a child process can show to be bad, dropped in while other threads call.
#include "rig.hpp"

namespace aicf::test {
namespace {

TEST_CASE("a crashing, hanging or wrong plugin costs no call") {
  LiveRig rig;
  rig.gate = "check";
  rig.manifest();
  rig.start();
  Load load(8, "plus", [&](int thread) { return rig.serving(64 + thread); });
  const auto drop_in = [&](const char* kind, const char* reason) {
    CAPTURE(kind);
    rig.install(kind);
    const std::string error = rig.try_reload();
    CHECK(error == Mentions{reason});
    CHECK(error == Mentions{"the old build goes on serving"});
    load.wait_for_a_checked_call();
  };
  drop_in("crashing", "crashed");
  drop_in("wrong", "swap/relu");
  rig.manifest("gate_timeout = 2");
  drop_in("hanging", "2 s");
  CHECK(rig.logged("prepare wrong") == 0);

  rig.manifest();
  load.swap_to("minus", [&] {
    rig.install("minus");
    CHECK(rig.try_reload() == "");
  });
}

TEST_CASE("swaps through the gate cost no call, and only a new build starts a child") {
  LiveRig rig;
  rig.gate = "check";
  rig.manifest();
  rig.start();
  Load load(4, "plus", [&](int thread) { return rig.serving(64 + thread); });
  Usage early{};
  for (int swap = 1; swap <= 50; ++swap) {
    const char* build = swap % 2 == 0 ? "plus" : "minus";
    load.swap_to(build, [&] {
      rig.install(build);
      REQUIRE(rig.try_reload() == "");
    });
    if (swap != 1) continue;
    CHECK(eventually([] { return Usage::now().builds == 1; }));
    early = Usage::now();
  }
  CHECK(rig.logged("gate: opening") == 2);
  CHECK(rig.logged("gate: checking") == 2);
  // A replaced build is closed in the background. On Windows, each lock gets a handle when a thread
  // first waits for it.
  const int64_t most = early.descriptors + (kOnWindows ? 20 : 0);
  CHECK(eventually([&] { return Usage::now().descriptors <= most; }));
}

}  // namespace
}  // namespace aicf::test
