// What a reload keeps, replaces and refuses; the watcher; counters and the log.
#ifndef _WIN32
#include <sys/wait.h>
#include <unistd.h>
#endif

#include <array>

#include "rig.hpp"
#include "support/process.hpp"

namespace aicf::test {
namespace {

namespace fs = std::filesystem;

struct Vectors {
  std::array<float, 4> x{-1, -2, -3, -4};
  std::array<float, 4> out{};
  Tensor from{x.data(), AICF_F32, {4}};
  Tensor to{out.data(), AICF_F32, {4}};
};

/// A second plugin, "other", whose variant serves when forced or preferred.
const AicfPlugin* other_plugin() {
  static constexpr AicfKernelVariant kVariant{
      AICF_KERNEL_VARIANT_SIZE,
      AICF_VARIANT_DETERMINISTIC,
      "relu",
      "relu",
      1,
      AICF_DEVICE_CPU,
      AICF_PRECISION_FULL,
      0,
      nullptr,
      nullptr,
      nullptr,
      nullptr,
      [](void*, const AicfCall*) -> AicfPriority { return AICF_PRIORITY_FALLBACK; },
      nullptr,
      nullptr,
      nullptr,
      [](void*, const AicfCall*) -> Status { return AICF_OK; },
      0};
  static constexpr std::array kVariants{&kVariant};
  static constexpr AicfInstance kInstance{
      AICF_INSTANCE_SIZE, 1, kVariants.data(), nullptr, nullptr, 0};
  static constexpr AicfPlugin kPlugin{
      AICF_PLUGIN_SIZE,
      AICF_ABI_MAJOR,
      AICF_ABI_MINOR,
      "other",
      "",
      [](const AicfHost* host, const AicfInstance** instance, char*, uint64_t) -> Status {
        host->log(host->self, AICF_LOG_DEBUG, "init");
        *instance = &kInstance;
        return AICF_OK;
      },
      nullptr,
      nullptr};
  return &kPlugin;
}

VariantInfo listed(const LiveRig& rig, const char* id) {
  const KernelRegistry registry = rig.context->registry();
  REQUIRE(registry.find(id) != nullptr);
  return *registry.find(id);
}

TEST_CASE("an unchanged plugin keeps its instance and its plans") {
  LiveRig rig;
  SUBCASE("live") {}
  SUBCASE("not live") { rig.options.live = false; }
  rig.options.plugins = {other_plugin()};
  rig.start();
  CHECK(rig.serving() == "plus");
  CHECK(rig.serving(64, -1, "swap/relu") == "plus");
  rig.manifest("[variants.'other/*']\npriority = -1");
  CHECK(rig.try_reload() == "");
  rig.write(as_library("plugins/swap"), build_file("plus"));  // another file with the same bytes
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "plus");
  CHECK(rig.serving(64, -1, "swap/relu") == "plus");
  CHECK(rig.logged("swap: init") == 1);
  CHECK(rig.logged("other: init") == 1);
  CHECK(rig.logged("prepare") == 2);
}

TEST_CASE("a change of rules drops only the plans that it affects") {
  LiveRig rig;
  rig.options.plugins = {other_plugin()};
  rig.start();
  CHECK(rig.serving() == "plus");
  CHECK(rig.serving(64, -1, "swap/relu") == "plus");

  SUBCASE("a priority") {
    rig.manifest("[variants.'other/*']\npriority = 1");
    CHECK(rig.try_reload() == "");
    CHECK(rig.serving(64, -1, "swap/relu") == "plus");
  }
  SUBCASE("a disabled variant") {
    rig.manifest("[variants.'swap/*']\nenabled = false");
    CHECK(rig.try_reload() == "");
    CHECK(rig.serving(64, -1, "swap/relu") == Mentions{"disabled at"});
  }
  SUBCASE("determinism") {
    rig.manifest("deterministic = true");
    CHECK(rig.try_reload() == "");
    CHECK(rig.serving(64, -1, "swap/relu") == Mentions{"is not bitwise deterministic"});
  }
  CHECK(rig.serving() == "neither");
  CHECK(listed(rig, "other/relu").calls == 1);
  CHECK(rig.logged("swap: init") == 1);
  CHECK(rig.logged("prepare") == 2);
}

TEST_CASE("a plugin comes and goes with its file") {
  LiveRig rig;
  rig.start();
  CHECK(rig.serving() == "plus");
  fs::remove(to_path(rig.path(as_library("plugins/swap"))));
  CHECK(rig.try_reload() == "");
  CHECK(rig.logged("removed swap") == 1);
  CHECK(rig.serving() == Mentions{"no variant runs"});
  CHECK(eventually([] { return Usage::now().builds == 0; }));

  rig.write(as_library("plugins/swap"), build_file("minus"));
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "minus");
}

TEST_CASE("a search path that has gone or is misspelt takes no plugin away") {
  LiveRig rig;
  rig.start();
  SUBCASE("gone") { fs::rename(to_path(rig.path("plugins")), to_path(rig.path("elsewhere"))); }
  SUBCASE("misspelt") { rig.write("manifest.toml", "bundled = false\nsearch_paths = ['plugnis']"); }
  CHECK(rig.try_reload().starts_with("3: cannot look for plugins in"));
  CHECK(rig.serving() == "plus");
}

TEST_CASE("a context that is not live reloads a file that was replaced") {
  LiveRig rig;
  rig.options.live = false;
  rig.start();
  CHECK(rig.serving() == "plus");
  rig.write(as_library("plugins/swap"), build_file("minus"));
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "minus");
}

#ifndef _WIN32  // links
TEST_CASE(
    "a link that is pointed at another build swaps it in, or keeps the old one if it is bad") {
  LiveRig rig;
  const auto link_to = [&](const std::string& name, const std::string& bytes) {
    fs::remove(rig.path(as_library("plugins/swap")));
    fs::create_symlink(rig.write(name, bytes), rig.path(as_library("plugins/swap")));
  };
  link_to(as_library("v1/a"), build_file("plus"));
  rig.start();
  link_to(as_library("v2/b"), "junk");
  CHECK(rig.try_reload() == Mentions{"the old build goes on serving"});
  CHECK(rig.serving() == "plus");
  link_to(as_library("v3/c"), build_file("minus"));
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "minus");
}
#endif

TEST_CASE(
    "new options or watched files make a new instance, and the old one serves if that fails") {
  LiveRig rig;
  rig.write("sources/a.cu", "one");
  rig.start();
  int instances = 1;
  const auto check_new_instances = [&](int count) {
    CHECK(rig.try_reload() == "");
    instances += count;
    CHECK(rig.logged("swap: init") == instances);
  };
  rig.manifest("[plugins.swap.options]\nsources = true");
  check_new_instances(1);
  rig.write("sources/a.cu", "one");
  rig.write("sources/.a.cu.swp", "an editor's");
  check_new_instances(0);
  rig.write("sources/a.cu", "two");
  check_new_instances(1);
  rig.write("sources/b.cu", "");
  check_new_instances(1);

  rig.manifest("[plugins.swap]\nrequired = true\noptions = { fail = true }");
  for (int again = 0; again < 2; ++again) {
    CHECK(rig.try_reload() ==
          "1: skipped " + rig.path(as_library("plugins/swap")) +
              ": its `init` failed: it was told to; the old build goes on serving");
  }
  CHECK(rig.logged("it was told to") == 1);
  CHECK(rig.serving() == "plus");
}

TEST_CASE("a file that was bad from the start fails no reload, and a new bad one does") {
  LiveRig rig;
  rig.write(as_library("plugins/old"), "junk");
  rig.start();
  CHECK(rig.try_reload() == "");
  rig.write(as_library("plugins/new"), "junk");
  rig.install("minus");
  CHECK(rig.try_reload().starts_with("1: skipped " + rig.path(as_library("plugins/new"))));
  CHECK(rig.serving() == "minus");
}

TEST_CASE("a library or manifest that is still open for writing is not loaded until it is closed") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  for (const std::string& name : {as_library("plugins/swap"), std::string("manifest.toml")}) {
    const std::string before = rig.serving();
    const std::string after = before == "plus" ? "minus" : "plus";
    const int refusals = rig.logged("still being written");
    std::ofstream writer = rig.open(name, std::ios::app);
    rig.install(after);
    CHECK(eventually([&] { return rig.logged("still being written") > refusals; }));
    CHECK(rig.serving() == before);
    writer.close();
    CHECK(eventually([&] { return rig.serving() == after; }));
  }
}

TEST_CASE("a copy finds its dependencies by the $ORIGIN of the original") {
  LiveRig rig("dependent");
  SUBCASE("beside it") {
    rig.write(as_library("plugins/liblive_dependency"), build_file("dependency"));
  }
#ifndef _WIN32
  SUBCASE("above it") { rig.write(as_library("lib/liblive_dependency"), build_file("dependency")); }
#endif
  rig.start();
  CHECK(rig.serving() == "plus");
  CHECK(count_mapped(rig.path("plugins/swap")) == 0);
}

TEST_CASE(
    "a context that is not live needs no temporary folder, and its plugin may be overwritten") {
  LiveRig rig;
  rig.options.live = false;
  const ScopedVariable temporary(kTemporaryVariable, rig.path("none"));
  rig.start();
  rig.install("minus");
  CHECK(rig.serving() == "plus");
  CHECK(count_mapped(rig.path("cache/copies")) == 1);
}

TEST_CASE("the watcher takes no half-written manifest for the whole") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  const std::string whole = contents_of(rig.path("manifest.toml"));
  rig.open("manifest.toml").close();
  CHECK(eventually([&] { return rig.logged("manifest.toml: it is empty") != 0; }));
  const auto start = std::chrono::steady_clock::now();
  rig.open("manifest.toml") << whole.substr(0, whole.find('\n') + 1);
  std::this_thread::sleep_for(std::chrono::milliseconds(400));  // for the watcher to see it
  rig.open("manifest.toml") << whole;
  // After two seconds the short one counts as meant, and a busy machine can stall for that long.
  const bool has_stalled = std::chrono::steady_clock::now() - start >= std::chrono::seconds(2);
  rig.install("minus");
  CHECK(eventually([&] { return rig.serving() == "minus"; }));
  if (!has_stalled) CHECK(rig.logged("removed swap") == 0);
}

#ifndef _WIN32  // owners, and a dependency that can be overwritten
TEST_CASE("a writer of another user's file is noticed" * doctest::skip(geteuid() != 0)) {
  const Scratch scratch;
  const std::string path = scratch.write("manifest.toml", "");
  REQUIRE(chown(path.c_str(), 1, 1) == 0);
  platform::WriterWatch watch(path);
  CHECK_FALSE(watch.has_writer());
  SUBCASE("in place") {}
  SUBCASE("in a new file") { fs::remove(path); }
  std::ofstream writer(path);
  writer << "bundled = false" << std::flush;
  CHECK(watch.has_writer());
  CHECK(watch.has_writer());
  writer.close();
  CHECK_FALSE(watch.has_writer());
}

TEST_CASE("the watcher reloads a plugin whose own dependency is rebuilt") {
  LiveRig rig("dependent");
  rig.options.watch = true;
  const std::string path = rig.write("lib/liblive_dependency.so", build_file("dependency"));
  rig.start();
  for (int build = 1; build <= 2; ++build) {
    std::ofstream(path, std::ios::binary) << build_file("dependency") << build;
    CHECK(eventually([&] { return rig.logged("reloaded swap") == build; }));
  }
  CHECK(rig.serving() == "plus");
}

TEST_CASE("the log passes on no control characters") {
  LiveRig rig;
  rig.write("plugins/a\x1b[2J\r\xc2\x9b\x9b試ě.so", "junk");
  rig.start();
  CHECK(rig.logged("plugins/a?[2J???試ě.so") == 1);
}
#endif

TEST_CASE("relative paths mean what they did when the context was made") {
  LiveRig rig;
  const fs::path home = fs::current_path();
  fs::current_path(to_path(rig.folder()));
  rig.options.manifest = "manifest.toml";
  rig.options.plugin_files = {"plugins/swap"};
  rig.start();
  fs::current_path(home);
  rig.install("minus");
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "minus");
}

TEST_CASE("an explicit plan keeps its build until it is released") {
  LiveRig rig;
  rig.start();
  Vectors vectors;
  std::optional<Plan> plan = rig.context->plan("relu", {vectors.from}, {vectors.to});
  rig.install("minus");
  CHECK(rig.try_reload() == "");
  CHECK(rig.serving() == "minus");
  plan->launch({vectors.from}, {vectors.to});
  CHECK(build_that_gave(vectors.out) == "plus");
  CHECK(Usage::now().builds == 2);

  SUBCASE("before the context ends") {
    plan.reset();
    CHECK(eventually([] { return Usage::now().builds == 1; }));
    CHECK(rig.logged("shutdown plus") == 1);
  }
  SUBCASE("after it, when the log is no longer called") {
    rig.context.reset();
    plan.reset();
    CHECK(eventually([] { return Usage::now().builds == 0; }));
    CHECK(rig.logged("shutdown minus") == 1);
    CHECK(rig.logged("shutdown plus") == 0);
  }
}

TEST_CASE("a plugin's own op is replaced and removed with it") {
  LiveRig rig("with_op");
  rig.start();
  Vectors vectors;
  const auto run = [&] { rig.context->run("test.relu", {vectors.from}, {vectors.to}); };
  run();
  CHECK(rig.try_reload() == "");
  run();
  CHECK(rig.logged("prepare") == 1);

  rig.overwrite(build_file("with_op") + "another build");
  CHECK(rig.try_reload() == "");
  run();
  CHECK(rig.logged("prepare") == 2);
  CHECK(eventually([] { return Usage::now().builds == 1; }));

  rig.install("plus");
  CHECK(rig.try_reload() == "");
  CHECK_THROWS_WITH(run(), doctest::Contains("unknown op"));
}

TEST_CASE("the watcher sees the manifest, new libraries and watched files") {
  LiveRig rig;
  rig.options.watch = true;
  rig.options.live = false;
  rig.write("sources/a.cu", "one");
  rig.start();
  rig.manifest("[plugins.swap.options]\nsources = true");
  CHECK(eventually([&] { return rig.logged("swap: init") == 2; }));
  rig.write("sources/a.cu", "two");
  CHECK(eventually([&] { return rig.logged("swap: init") == 3; }));
  rig.write(as_library("plugins/a_first"), build_file("minus"));
  CHECK(eventually([&] { return rig.serving() == "minus"; }));
  rig.manifest("[plugins");
  CHECK(eventually([&] { return rig.logged("nothing was reloaded") != 0; }));
  CHECK(rig.serving() == "minus");
}

TEST_CASE("the watcher takes up a refused manifest once the library that it requires has come") {
  LiveRig rig;
  rig.options.watch = true;
  fs::remove(to_path(rig.path(as_library("plugins/swap"))));
  rig.start();
  rig.manifest("[plugins.swap]\npath = 'later/swap'\nrequired = true");
  CHECK(eventually([&] { return rig.logged("nothing was reloaded") != 0; }));
  rig.write(as_library("later/swap"), build_file("minus"));
  CHECK(eventually([&] { return rig.serving() == "minus"; }));
}

// The sanitizers do not let the child of a threaded process start threads.
#if !defined(__SANITIZE_THREAD__) && !defined(__SANITIZE_ADDRESS__) && !defined(_WIN32)
TEST_CASE("a forked child can reload and destroy a watched context, or exit with one") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  std::fflush(nullptr);
  const pid_t child = fork();
  if (child == 0) {
    alarm(30);
    rig.install("minus");
    const bool swapped = rig.try_reload().empty() && rig.serving() == "minus";
    rig.start();
    rig.install("plus");
    std::exit(swapped && eventually([&] { return rig.serving() == "plus"; }) ? 0 : 1);
  }
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}

TEST_CASE("a forked worker follows new builds") {
  LiveRig rig;
  rig.options.watch = true;
  rig.start();
  SUBCASE("with its parent's plans") { CHECK(rig.serving() == "plus"); }
  SUBCASE("forked before any call") {}
  const pid_t child = fork();
  if (child == 0) {
    const bool follows = eventually([&] { return rig.serving() == "minus"; });
    rig.context.reset();
    _exit(follows ? 0 : 1);
  }
  rig.install("minus");
  int status = -1;
  waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

TEST_CASE("counters add up every thread, plan and build of a variant") {
  LiveRig rig;
  rig.options.plugins = {other_plugin()};
  rig.start();
  const auto call_often = [&] {
    for (int i = 0; i < 1000; ++i) static_cast<void>(rig.serving(2 + i % 3));
  };
  std::thread other(call_often);
  call_often();
  other.join();
  CHECK(rig.serving(64, kFatal) == Mentions{"the launch failed"});
  rig.install("minus");
  CHECK(rig.try_reload() == "");
  call_often();
  Vectors vectors;
  rig.context->plan("relu", {vectors.from}, {vectors.to}).launch({vectors.from}, {vectors.to});

  CHECK(listed(rig, "swap/relu").calls == 3002);
  CHECK(listed(rig, "swap/relu").failures == 1);
  CHECK(listed(rig, "other/relu").calls == 0);
  CHECK(rig.context->explain("relu", {vectors.from}, {vectors.to})[0].calls == 3002);
}

TEST_CASE("the log gets each choice, may list variants, and may throw") {
  LiveRig rig;
  size_t variants = 0;
  rig.on_log = [&](std::string_view text) {
    if (text.starts_with("reloaded")) variants = rig.context->registry().size();
    if (text.ends_with("init minus")) throw std::runtime_error("from the log");
  };
  rig.start();
  CHECK(rig.serving() == "plus");
  CHECK(rig.logged("on cpu: swap/relu") == 1);
  rig.install("minus");
  CHECK(rig.try_reload() == "");
  CHECK(variants == 1);
  CHECK(aicf_reload(nullptr) == AICF_INVALID_ARGUMENT);
}

}  // namespace
}  // namespace aicf::test
