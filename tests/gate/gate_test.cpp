#include <thread>

#include "core/store/line_format.hpp"
#include "core/store/verdict_store.hpp"
#include "host.hpp"
#include "loader/held_file.hpp"

namespace aicf::test {
namespace {

const std::string kBothServe = "suspect/first suspect/second ";

TEST_CASE("a library that dies at any point of its life is quarantined, and that is remembered") {
  for (const auto& [fault, reason] : {std::pair{"entry_crashes", "loading it crashed"},
                                      {"entry_exits", "loading it ended the process"},
                                      {"init_crashes", "its `init` crashed"},
                                      {"supported_crashes", "`supported` of suspect/first crashed"},
                                      {"shutdown_crashes", "its `shutdown` crashed"}}) {
    Host host;
    host.drop(fault);
    for (const bool first_time : {true, false}) {
      CHECK(host.start() == Mentions{std::string("| quarantined: in a child process, ") + reason});
      // One that dies so early has not named its dependencies, whose mending would go unseen.
      CHECK(host.examined() == (first_time || std::string_view(fault).starts_with("entry")));
    }
    host.drop("none");
    CHECK(host.start() == kBothServe);
  }
}

TEST_CASE("a library whose copy was kept is examined again, though its size and age are the same") {
  namespace fs = std::filesystem;
  Host host;
  const auto long_ago = fs::file_time_type::clock::now() - std::chrono::hours(1);
  fs::last_write_time(to_path(host.drop("none")), long_ago);
  host.start();
  CHECK(loader::entries_of(loader::os::folder_of_copies(host.path("cache"))).size() == 1);
  CHECK(host.start() == kBothServe);
  CHECK(!host.examined());
  fs::last_write_time(to_path(host.drop("init_crashes")), long_ago);
  CHECK(host.start() == Mentions{"`init` crashed"});
}

TEST_CASE("a hang is remembered until the time limit is raised") {
  Host host("gate_timeout = 4");
  host.drop("init_hangs");
  CHECK(host.start() == Mentions{"in a child process, its `init` did not finish within 4 s"});
  host.start();
  CHECK(!host.examined());
  host.configure("gate_timeout = 4.1");
  CHECK(host.start() == Mentions{"within 4.1 s"});
}

TEST_CASE("a quarantined plugin that is required or named is an error") {
  Host host("[plugins.suspect]\nrequired = true");
  const std::string file = host.drop("init_crashes");
  CHECK(refusal_of([&] { host.start(); }) == Mentions{"quarantined"});
  host.configure("");
  core::ContextOptions options = host.options(false);
  options.plugin_files = {file};
  CHECK(refusal_of([&] { core::Context{options}; }) == Mentions{"quarantined"});
}

TEST_CASE("the child starts a plugin as the host would: with its options, or not if disabled") {
  Host host;
  host.drop("none");
  CHECK(host.start() == kBothServe);
  host.configure("[plugins.suspect]\noptions = { mode = 'init_crashes' }");
  CHECK(host.start() == Mentions{"`init` crashed"});
  host.configure("[plugins.other]\npath = 'plugins/dropped'\noptions = { a = 'init_exits' }");
  CHECK(host.start() == Mentions{"`init` ended the process"});
  host.configure("");
  CHECK(host.start() == kBothServe);
  CHECK(!host.examined());

  host.drop("init_crashes");
  host.configure("[plugins.suspect]\nenabled = false");
  CHECK(host.start() == Mentions{"| disabled at"});
  host.configure("");
  CHECK(host.start() == Mentions{"`init` crashed"});
}

TEST_CASE("an init that fails in an orderly way is no matter for the gate") {
  Host host;
  host.drop("declines");
  CHECK(host.start() == "| its `init` failed: no licence");
}

TEST_CASE("variants are checked as they load on a reload, or where the manifest asks for it") {
  Host host;
  core::Context context(host.options(kLive));
  host.drop("wrong");
  for (const char* manifest : {"gate = 'off'", "gate = 'load'", ""}) {
    host.configure(manifest);
    CHECK(host.start(kLive) == kBothServe);
    CHECK(host.log() != Mentions{"gate: checking"});
  }
  context.reload();
  const std::string verdict = Host::state_of(context);
  CHECK(verdict.starts_with("| quarantined: suspect/first failed its check: [values]"));
  host.configure("gate = 'check'");
  CHECK(host.start() == verdict);
  CHECK(!host.examined());

  host.configure("gate = 'on'");
  CHECK(refusal_of([&] { host.start(); }) == Mentions{R"(:3: 'gate' must be "off", "load" or)"});
  host.configure("gate_timeout = 0");
  CHECK(refusal_of([&] { host.start(); }) == Mentions{":3: 'gate_timeout' must be"});
}

TEST_CASE("the check finds crashes, hangs and stray writes") {
  for (const auto& [fault, rule] : {std::pair{"launch_crashes", "[crash] launch crashed"},
                                    {"launch_hangs", "[hang] launch did not finish"},
                                    {"overruns", "[bounds]"}}) {
    Host host("gate_timeout = 4");
    host.drop(fault);
    CHECK(host.start_checked() == Mentions{std::string("failed its check: ") + rule});
  }
}

TEST_CASE("a variant that cannot be checked stays out, unless its op has no reference") {
  Host host;
  host.drop("takes_nothing");
  CHECK(host.start_checked().starts_with(
      "| suspect/first could not be checked: it accepted no case"));
  host.drop("own_op");
  CHECK(host.start_checked() == kBothServe);
  const core::Context context(host.options(false));
  const core::Problem problem = context.registry()->problem(
      formats::parse_sample("suspect.relu", "f32:8"), core::Device::cpu());
  CHECK(context.explain(problem).chosen()->id == "suspect/first");
  CHECK(host.log() == Mentions{"suspect/first serves unchecked: its op suspect.relu has no ref"});
}

TEST_CASE("a failure that the machine caused is not remembered") {
  Host host;
  host.drop("none");
  for (const auto& [place, reason] : {std::pair{"launch", "the gate could not decide"},
                                      {"prepare", "the gate could not decide"},
                                      {"prepare, which declines", "could not be checked"}}) {
    const ScopedVariable scarce("SUSPECT_LACKS_MEMORY", place);
    CHECK(host.start_checked() == Mentions{reason});
  }
  CHECK(host.start_checked() == kBothServe);

  for (const char* fault : {"init_is_killed", "launch_is_killed"}) {
    host.drop(fault);
    host.start_checked();
    CHECK(host.start_checked() == Mentions{"the gate could not decide"});
    CHECK(host.examined());
  }

  host.drop("init_hangs");  // and by this limit, so does a child that does nothing
  host.configure("gate_timeout = 1e-6");
  CHECK(host.start() == Mentions{"the gate could not decide"});
  host.start();
  CHECK(host.examined());
}

TEST_CASE("an error on a vast problem fails the check, unless memory ran out") {
  Host host;
  host.drop("first_only vast_fails");
  CHECK(host.start_checked() == Mentions{"failed its check: [overflow] launch failed"});
  host.drop("first_only vast_lacks_memory");
  CHECK(host.start_checked() == kBothServe);
}

TEST_CASE("of a plugin built from sources, only what changed is checked, and only that is lost") {
  Host host;
  host.drop("jit");
  host.write("first.src", "fine");
  host.write("second.src", "wrong");
  core::Context context(host.checking_options());
  CHECK(Host::state_of(context).starts_with("suspect/first | suspect/second failed its check"));
  CHECK_THROWS_WITH(static_cast<void>(context.registry()->variant("suspect/second")),
                    doctest::Contains("suspect/second is quarantined"));

  host.take_log();
  host.write("first.src", "finer");
  CHECK(context.reload().replaced.size() == 1);
  CHECK(host.log() == Mentions{"gate: checking suspect/first\n"});
  host.write("second.src", "mended");
  context.reload();
  CHECK(Host::state_of(context) == kBothServe);

  for (const char* fault : {"wrong", "takes_nothing", "init_crashes"}) {
    host.write("first.src", fault);
    const core::ReloadReport report = context.reload();
    REQUIRE(report.failed.size() == 1);
    CHECK(report.failed[0].quarantined);
    CHECK(context.registry()->variant("suspect/first").descriptor().fingerprint ==
          std::string("finer"));
  }
}

TEST_CASE("a source that crashed init is watched, and mending it lifts the quarantine") {
  Host host;
  host.drop("jit");
  const std::string source = host.write("second.src", "init_crashes");
  core::Context context(host.options(kLive));
  CHECK(Host::state_of(context) == Mentions{"`init` crashed"});
  CHECK(std::ranges::count(context.watched_paths(), source) == 1);
  host.write("second.src", "mended");
  context.reload();
  CHECK(Host::state_of(context) == kBothServe);
}

TEST_CASE("a context does not wait for the gate when it is destroyed") {
  Host host("gate_timeout = 100000");
  core::ContextOptions options = host.options(kLive);
  options.watch = true;
  {
    const core::Context context(options);
    host.drop("init_hangs");
    while (!host.examined()) std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  CHECK(contents_of(host.path("cache/verdicts-1.tsv")).empty());
}

TEST_CASE("verdicts are shipped with the tuning cache, to another folder") {
  Host origin;
  origin.drop("jit");
  origin.write("first.src", "fine");
  core::Context(origin.checking_options()).tuning().export_to(origin.path("shipped"));

  Host target("tuning_caches = ['shipped']");
  target.drop("jit");
  target.write("first.src", "fine");
  target.write("shipped", contents_of(origin.path("shipped")));
  CHECK(target.start_checked() == kBothServe);
  CHECK(!target.examined());
  CHECK(target.log() != Mentions{"damaged"});

  target.configure("gate = 'off'");
  const core::Context manager(target.options(false));
  manager.tuning().import_from(target.path("shipped"));
  target.configure("");
  target.start_checked();
  CHECK(!target.examined());
  manager.tuning().clear();
  target.start_checked();
  CHECK(target.examined());
}

TEST_CASE("a verdict counts only if all of its key agrees") {
  using Edit = void (*)(core::GateVerdict&);
  Host host;
  host.drop("none");
  host.start_checked();
  const std::string lines = contents_of(host.path("cache/verdicts-1.tsv"));
  const auto is_examined_after = [&](Edit edit) {
    std::string edited;
    core::for_each_line(lines, [&](std::string_view line) {
      core::GateVerdict verdict = core::parse_verdict(line).value();
      if (verdict.level == loader::GateLevel::kCheck) edit(verdict);
      edited += to_line(verdict) + "\n";
    });
    host.write("cache/verdicts-1.tsv", edited);
    CHECK(host.start_checked() == kBothServe);
    return host.examined();
  };
  CHECK(!is_examined_after([](auto&) {}));
  CHECK(is_examined_after([](auto& verdict) { ++verdict.content_hash; }));
  CHECK(is_examined_after([](auto& verdict) { verdict.fingerprint = "other"; }));
  CHECK(is_examined_after([](auto& verdict) { ++verdict.options_hash; }));
  CHECK(is_examined_after([](auto& verdict) { verdict.device = "other"; }));
  CHECK(is_examined_after([](auto& verdict) { verdict.level = loader::GateLevel::kLoad; }));
  CHECK(is_examined_after([](auto& verdict) { verdict.checker = "other"; }));
}

TEST_CASE("a failure that an earlier version stored is a bar") {
  Host host;
  const std::string file = host.drop("none");
  const core::GateVerdict failure{.content_hash = loader::hash_file(file),
                                  .checker = "0.1.0/1",
                                  .level = loader::GateLevel::kCheck,
                                  .name = "suspect/first",
                                  .options_hash = loader::hash_bytes("{}"),
                                  .outcome = core::GateVerdict::Outcome::kFailed};
  host.write("cache/verdicts-1.tsv", to_line(failure) + "\n");
  CHECK(server_of(core::Context(host.options(false)), 100) == "suspect/second");
}

TEST_CASE("a damaged or unwritable store costs time and nothing else") {
  Host host;
  host.drop("wrong");
  const std::string verdict = host.start_checked();
  std::string lines = contents_of(host.path("cache/verdicts-1.tsv"));
  lines.replace(lines.find("\tfailed\t"), 8, "\tpassed\t");
  host.write("cache/verdicts-1.tsv", lines + "aicf-verdict-1\thalf a li");
  CHECK(host.start_checked() == verdict);
  CHECK(host.start_checked() == verdict);
  CHECK(!host.examined());

  Host crowded;
  crowded.drop("none");
  crowded.write("cache", "a file in the folder's place");
  CHECK(crowded.start_checked() == kBothServe);
  CHECK(crowded.log() == Mentions{"the gate's verdicts cannot be saved"});
}

TEST_CASE("the store is bounded, and forgets the oldest unless it is a bar") {
  const Scratch scratch;
  core::VerdictStore store(scratch.folder(), {}, core::Log());
  core::GateVerdict verdict{.outcome = core::GateVerdict::Outcome::kFailed,
                            .reason = std::string(10000, 'x')};
  const core::GateVerdict bar{.level = loader::GateLevel::kCheck,
                              .name = "mine/relu",
                              .outcome = core::GateVerdict::Outcome::kFailed};
  store.remember({&bar, 1});
  while (++verdict.content_hash <= 300) store.remember({&verdict, 1});
  CHECK(contents_of(scratch.path("verdicts-1.tsv")).size() <= 1 << 20);
  core::VerdictStore later(scratch.folder(), {}, core::Log());
  CHECK(later.about(1).empty());
  CHECK(later.about(300).size() == 1);
  CHECK(later.failures_of("mine/relu").size() == 1);
}

TEST_CASE("bundled plugins need no child") {
  Host host;
  host.write("m.toml", "");
  CHECK(host.start_checked() == Mentions{"cpu/gemm"});
  CHECK(server_of(core::Context(host.options(false)), 100) == "cpu/relu");
  CHECK(!host.examined());
}

}  // namespace
}  // namespace aicf::test
