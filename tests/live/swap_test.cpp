// Reloads while other threads call.
#include <future>

#include "rig.hpp"

namespace aicf::test {
namespace {

/// Holds up the first thread that logs a certain message.
struct Trap {
  Trap(LiveRig& rig, const char* message) {
    rig.on_log = [this, message](std::string_view text) {
      if (!text.ends_with(message) || caught.exchange(true)) return;
      CHECK(eventually([this] { return opened.load(); }));
    };
  }
  [[nodiscard]] bool catches() const {
    return eventually([this] { return caught.load(); });
  }
  void open() { opened = true; }

  std::atomic<bool> caught = false;
  std::atomic<bool> opened = false;
};

Usage usage_with_one_build() {
  CHECK(eventually([] { return Usage::now().builds == 1; }));
  return Usage::now();
}

TEST_CASE("eight threads call through 1,000 swaps, and nothing piles up") {
  LiveRig rig;
  rig.keeps_messages = false;
  rig.start();
  const std::string builds[] = {"plus", "minus"};
  const std::string files[] = {build_file("plus"), build_file("minus")};
  // They share problems in pairs, and one pair forces the variant.
  Load load(8, "plus", [&](int thread) {
    return rig.serving(64 + thread / 2, -1, thread < 2 ? "swap/relu" : nullptr);
  });

  Usage early{};
  for (int swap = 1; swap <= 1000; ++swap) {
    load.swap_to(builds[swap % 2], [&] {
      rig.overwrite(files[swap % 2]);
      REQUIRE(rig.try_reload() == "");
    });
    if (swap == 100) early = usage_with_one_build();
    if (swap % 100 == 50) CHECK(Usage::now().builds < 50);
  }
  const Usage late = usage_with_one_build();
  // On Windows, each lock gets a handle when a thread first waits for it.
  CHECK(std::abs(late.descriptors - early.descriptors) <= (kOnWindows ? 20 : 0));
  CHECK(late.mappings - early.mappings < 50);             // a build has five
  CHECK(late.heap_bytes - early.heap_bytes < 900 * 128);  // a registry has some 10,000
}

TEST_CASE("a truncated library or a broken manifest costs no call") {
  LiveRig rig;
  rig.start();
  Load load(4, "plus", [&](int thread) { return rig.serving(64 + thread); });
  const std::string minus = build_file("minus");
  for (size_t eighths = 0; eighths < 8; ++eighths) {
    const size_t size = minus.size() * eighths / 8;
    rig.overwrite(minus.substr(0, size));
    CHECK(rig.try_reload() == Mentions{"the old build goes on serving"});
    rig.overwrite(minus.substr(0, size) + std::string(minus.size() - size, '\0'));
    CHECK(rig.try_reload() == Mentions{"the old build goes on serving"});
    load.wait_for_a_checked_call();
  }

  rig.overwrite(minus);
  for (const char* text : {"[plugins", "serach_paths = []", "[plugins.gone]\nrequired = true"}) {
    rig.manifest(text);
    CHECK(rig.try_reload().starts_with("3: " + rig.path("manifest.toml")));
    load.wait_for_a_checked_call();
  }
  CHECK(rig.logged("nothing was reloaded") == 3);
  rig.manifest();
  load.swap_to("minus", [&] { CHECK(rig.try_reload() == ""); });
}

TEST_CASE("calls go on while a reload starts and prepares the new build") {
  const char* step = nullptr;
  SUBCASE("init") { step = "init minus"; }
  SUBCASE("prepare") { step = "prepare minus"; }
  LiveRig rig;
  Trap trap(rig, step);
  rig.start();
  CHECK(rig.serving() == "plus");
  rig.install("minus");
  auto reload = std::async(std::launch::async, [&] { return rig.try_reload(); });
  CHECK(trap.catches());
  CHECK(rig.serving() == "plus");
  CHECK(rig.serving(99) == "plus");
  trap.open();
  CHECK(reload.get() == "");
  const int prepared = rig.logged("prepare minus");
  CHECK(rig.serving() == "minus");
  CHECK(rig.logged("prepare minus") == prepared);
  CHECK(rig.serving(99) == "minus");
}

TEST_CASE("a build stays loaded while a call is inside it, and that call does not unload it") {
  const char* step = nullptr;
  SUBCASE("launch") { step = "launch plus"; }
  SUBCASE("prepare") { step = "prepare plus"; }
  LiveRig rig;
  Trap trap(rig, step);
  std::atomic<std::thread::id> ended_by;
  rig.on_log = [&, hold = rig.on_log](std::string_view text) {
    if (text.ends_with("shutdown plus")) ended_by = std::this_thread::get_id();
    hold(text);
  };
  rig.start();
  std::string first;
  std::string second;
  std::atomic<bool> done = false;
  std::thread caller([&] {
    first = rig.serving(64, kLoud);
    second = rig.serving();
    while (!done) static_cast<void>(rig.serving());
  });
  CHECK(trap.catches());
  rig.install("minus");
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving(99) == "minus");
  CHECK(Usage::now().builds == 2);
  CHECK(rig.logged("shutdown") == 0);

  trap.open();
  usage_with_one_build();
  CHECK(rig.logged("shutdown plus") == 1);
  CHECK(ended_by.load() != caller.get_id());
  done = true;
  caller.join();
  CHECK(first == "plus");
  CHECK(second == "minus");
}

TEST_CASE("a link that is slow or fails costs no call under the watcher") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  const auto delete_library = [&] {
    const int before = rig.logged("has gone");
    std::filesystem::remove(*std::filesystem::directory_iterator(to_path(rig.path("plugins"))));
    CHECK(eventually([&] { return rig.logged("has gone") > before; }));
  };
  {
    Load load(2, "plus", [&](int /*thread*/) { return rig.serving(); });
    delete_library();
    load.wait_for_a_checked_call();
    load.swap_to("minus", [&] {
      rig.install("minus");
      CHECK(eventually([&] { return rig.logged("reloaded swap from") == 1; }));
    });
    delete_library();
    load.wait_for_a_checked_call();
  }

  SUBCASE("until it is disabled") { rig.manifest("[plugins.swap]\nenabled = false"); }
  SUBCASE("until it is no longer looked for") { rig.manifest("discover = false"); }
  SUBCASE("until the program reloads") { CHECK(rig.try_reload() == ""); }
  CHECK(eventually([&] { return rig.logged("removed swap") == 1; }));
  CHECK(rig.serving() == Mentions{"no variant runs"});
}

TEST_CASE("the watcher swaps under load, beside reloads that the program asks for") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  Load load(2, "plus", [&](int /*thread*/) { return rig.serving(); });
  int swaps = 0;
  for (const char* build : {"minus", "plus", "minus"}) {
    load.swap_to(build, [&] {
      rig.install(build);
      ++swaps;
      CHECK(eventually([&] { return rig.logged("reloaded swap from") == swaps; }));
    });
    CHECK(rig.try_reload() == "");
  }
}

}  // namespace
}  // namespace aicf::test
