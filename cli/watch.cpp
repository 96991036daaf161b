// The loop runs in a child process, which this one only listens to and restarts: a build that
// passed its check may still crash, hang or lose the GPU on the problem that is raced.
#include "harness/watch/watch.hpp"

#include <cstdio>
#include <utility>

#include "cli/bench.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "cli/watch_report.hpp"
#include "formats/error.hpp"
#include "formats/text.hpp"
#include "harness/check/targets.hpp"

namespace aicf::cli {
namespace {

constexpr const char* kWatchDetails =
    R"(It watches the plugins, their .py and .cu sources and the manifest, and builds nothing itself.
Each variant that changes is checked in full. If it passes, it races its own last good build, and
the incumbent: the fastest other variant. Without problems, it races on one of its samples.

Examples:
  aicf watch cases.toml --plugin build/my_gemm.so
  aicf watch softmax bf16:8192x4096 --manifest plugin_manifest.toml)";

constexpr std::string_view kOutputTopic = "output";
constexpr std::string_view kNoteTopic = "note";
constexpr std::string_view kPathsTopic = "paths";  // a list of those watched

class Listener : public harness::WatchListener {
 public:
  Listener(WatchReport report, core::WorkerChannel& parent) : parent_(&parent), report_(report) {}

  void watching(std::span<const std::string> paths) override {
    std::string fields;
    core::append_list(fields, paths);
    parent_->send(kPathsTopic, fields);
  }
  void risking(const std::string& doing) override { parent_->announce(doing); }
  void checking(const harness::Change& change) override {
    parent_->go_idle();
    note(fmt::format("checking {} of {}", counted(change.variants.size(), "variant"),
                     change.plugin->name()));
  }
  void checked(const harness::Change& change, const harness::CheckReport& report) override {
    print(report_.checked(change, report));
  }
  void raced(const harness::Change& change, const harness::Challenge& challenge) override {
    print(report_.raced(change, challenge));
  }
  void failed(const std::string& message) override { print(report_.failed(message)); }
  void note(const std::string& message) override { send(kNoteTopic, message); }
  void idle() override {
    parent_->go_idle();
    if (std::exchange(has_news_, false)) send(kOutputTopic, report_.waiting());
  }

 private:
  void send(std::string_view topic, std::string_view text) const {
    for (const std::string_view line : base::split(text, '\n')) {
      parent_->send(topic, core::fields_of({line}));
    }
  }
  void print(const std::string& text) {
    send(kOutputTopic, text);
    has_news_ = true;
  }

  core::WorkerChannel* parent_;
  WatchReport report_;
  bool has_news_ = true;
};

void print_now(std::string_view text) {
  print_line(text);
  if (std::fflush(stdout) != 0) throw base::Error(AICF_ERROR, "standard output cannot be written");
}

void watch_as_asked(core::Fields fields, core::WorkerChannel& parent) try {
  parent.go_idle();
  CommonOptions common{.manifest = fields.text(),
                       .plugins = {},
                       .device = fields.text(),
                       .json = fields.choice<bool>()};
  const harness::TimerOptions timer{.seconds = fields.number<double>(),
                                    .seed = fields.number<uint64_t>()};
  const auto timeout = fields.number<double>();
  common.plugins = fields.list();
  const ProblemArguments arguments{fields.list(), fields.list()};
  const auto problems = [&](const core::Registry& registry, const core::Device& device) {
    std::vector<core::Problem> all;
    if (arguments.words.empty()) return all;
    for (Case& entry : arguments.cases(registry, device)) all.push_back(std::move(entry.problem));
    return all;
  };
  present_device(common);
  Listener listener({common.json}, parent);
  harness::watch({.check = {.manifest = common.manifest,
                            .extra_files = common.plugins,
                            .device = common.device,
                            .seed = timer.seed,
                            .timeout_seconds = timeout},
                  .timer = timer,
                  .problems = problems},
                 listener);
} catch (const harness::DeviceLost& error) {
  parent.die_of_gpu_fault(error.what());
} catch (const base::Error& error) {
  throw base::invalid(error.what());
}

class WatchCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = problems_.options(/*or_files=*/true);
    options.front().required = false;
    add_timer_options(options, timer_);
    options.push_back({"--timeout", &timeout_, "SECONDS",
                       "How long one step may take before it counts as a hang (default: 20)"});
    return {"watch", "On each rebuild: check, race and report", options, kWatchDetails};
  }

  Status run(const CommonOptions& common) override {
    harness::validate(timer_);
    if (!(timeout_ > 0)) formats::reject("the timeout must be above 0 seconds");
    if (problems_.words.empty() && !problems_.attributes.empty()) {
      formats::reject("--attr goes with an op and its inputs");
    }
    harness::manifest_for({.manifest = common.manifest});
    const WatchReport report{common.json};
    for (;;) {
      std::optional<harness::FileMarks> marks;  // as they were when the last round began
      const std::string end = supervise(common, marks);
      if (!marks) throw base::Error(AICF_ERROR, end);
      print_now(report.failed(end));
      print_now(report.waiting());
      marks->wait_for_change();
    }
  }

 private:
  /// Returns what ended the worker.
  [[nodiscard]] std::string supervise(const CommonOptions& common,
                                      std::optional<harness::FileMarks>& marks) const {
    std::string request =
        core::fields_of({common.manifest, common.device, core::number_text(common.json),
                         formats::real_text(timer_.seconds), core::number_text(timer_.seed),
                         formats::real_text(timeout_)});
    for (const auto* list : {&common.plugins, &problems_.words, &problems_.attributes}) {
      core::append_list(request, *list);
    }
    const auto hear = [&](std::string_view topic, core::Fields fields) {
      if (topic == kOutputTopic) print_now(fields.text());
      if (topic == kNoteTopic) warn(fields.text());
      if (topic == kPathsTopic) marks.emplace(fields.list());
    };
    // A race prepares, times and verifies many variants, so it has several steps' time.
    const core::WorkerLimits limits{.silence = 3 * timeout_ + 20 * timer_.seconds};
    const core::WorkerDeath death =
        core::WorkerProcess(core::WorkerRole::kWatch).ask(request, limits, hear).value();
    if (!death.gpu_fault.empty()) return death.gpu_fault;
    if (death.hung_for == 0 || death.step.empty() || !death.op_work.empty()) {
      return death.describe();
    }
    return fmt::format("{} hung for {:.0f} s; see --timeout", death.step, death.hung_for);
  }

  ProblemArguments problems_;
  harness::TimerOptions timer_;
  double timeout_ = harness::CheckOptions().timeout_seconds;
};

}  // namespace

void serve_watch(core::WorkerChannel& parent) {
  parent.answer_next([&](core::Fields request) { watch_as_asked(request, parent); });
}

std::unique_ptr<Command> make_watch_command() { return std::make_unique<WatchCommand>(); }

}  // namespace aicf::cli
