// The loop runs in a child process, which this one only listens to and restarts: a build that
// passed its check may still crash, hang or lose the GPU on the problem that is raced.
#include "harness/watch/watch.hpp"

#include <chrono>
#include <cstdio>
#include <utility>

#include "cli/bench.hpp"
#include "cli/commands.hpp"
#include "cli/terminal.hpp"
#include "cli/watch_report.hpp"
#include "core/api/installation.hpp"
#include "formats/error.hpp"
#include "formats/text.hpp"
#include "harness/check/targets.hpp"
#include "platform/child.hpp"

namespace aicf::cli {
namespace {

using Clock = std::chrono::steady_clock;

constexpr const char* kWatchDetails =
    R"(It watches the plugins, the sources of the jit plugin and the manifest, and builds nothing itself.
Each variant that changes is checked in full. If it passes, it races its own last good build, and
the incumbent: the fastest other variant. Without problems, it races on one of its samples.

Examples:
  aicf watch cases.toml --plugin build/my_gemm.so
  aicf watch softmax bf16:8192x4096 --manifest plugin_manifest.toml)";

/// The first character of each line from the child.
enum class Tag : char {
  output = 'o',
  note = 'n',
  path = 'p',       // one of those watched
  paths_end = 'e',  // they are complete
  risk = 'r',       // what it is about to do, which has a time limit; empty once that is done
  lost_device = 'l',
  refusal = 'x'  // why it cannot start
};

class Worker : public harness::WatchListener {
 public:
  explicit Worker(WatchReport report) : report_(report) {}

  void send(Tag tag, std::string_view text = {}) const {
    for (const std::string_view line : base::split(text, '\n')) {
      parent_.write(static_cast<char>(tag) + std::string(line));
    }
  }

  void watching(std::span<const std::string> paths) override {
    for (const std::string& path : paths) send(Tag::path, path);
    send(Tag::paths_end);
  }
  void risking(const std::string& doing) override { send(Tag::risk, doing); }
  void checking(const harness::Change& change) override {
    send(Tag::risk);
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
  void note(const std::string& message) override { send(Tag::note, message); }
  void idle() override {
    send(Tag::risk);
    if (std::exchange(has_news_, false)) send(Tag::output, report_.waiting());
  }

 private:
  void print(const std::string& text) {
    send(Tag::output, text);
    has_news_ = true;
  }

  platform::LineToParent parent_;
  WatchReport report_;
  bool has_news_ = true;
};

/// What the parent has heard from one worker.
struct WorkerState {
  std::vector<std::string> paths;
  std::optional<harness::FileMarks> marks;  // as they were when its last round began
  std::string doing;
  Clock::time_point since;
  std::string lost_device;
  std::string refusal;

  void hear(std::string_view line) {
    if (line.empty()) return;
    const std::string text(line.substr(1));
    switch (static_cast<Tag>(line.front())) {
      case Tag::output: print_now(text); break;
      case Tag::note: warn(text); break;
      case Tag::path: paths.push_back(text); break;
      case Tag::paths_end: marks.emplace(std::exchange(paths, {})); break;
      case Tag::risk: doing = text, since = Clock::now(); break;
      case Tag::lost_device: lost_device += text; break;
      case Tag::refusal: refusal += refusal.empty() ? text : "\n" + text; break;
    }
  }

  static void print_now(std::string_view text) {
    print_line(text);
    if (std::fflush(stdout) != 0)
      throw base::Error(AICF_ERROR, "standard output cannot be written");
  }
};

class WatchCommand : public Command {
 public:
  Usage usage() override {
    std::vector<Option> options = problems_.options(/*or_files=*/true);
    options.front().required = false;
    add_timer_options(options, timer_);
    options.push_back({"--timeout", &timeout_, "SECONDS",
                       "How long one step may take before it counts as a hang (default: 20)"});
    options.push_back({"--worker", &is_worker_, "", ""});
    return {"watch", "On each rebuild: check, race and report", options, kWatchDetails};
  }

  Status run(const CommonOptions& common) override {
    if (is_worker_) return work(common);
    harness::validate(timer_);
    if (!(timeout_ > 0)) formats::reject("the timeout must be above 0 seconds");
    if (problems_.words.empty() && !problems_.attributes.empty()) {
      formats::reject("--attr goes with an op and its inputs");
    }
    harness::manifest_for({.manifest = common.manifest});
    const WatchReport report{common.json};
    for (;;) {
      WorkerState state;
      const std::string end = supervise(common, state);
      if (!state.refusal.empty()) formats::reject("{}", state.refusal);
      if (!state.marks) throw base::Error(AICF_ERROR, end);
      WorkerState::print_now(report.failed(end));
      WorkerState::print_now(report.waiting());
      state.marks->wait_for_change();
    }
  }

 private:
  /// Returns what ended the worker.
  [[nodiscard]] std::string supervise(const CommonOptions& common, WorkerState& state) const {
    // A race prepares, times and verifies many variants, so it has several steps' time.
    const std::chrono::duration<double> limit(3 * timeout_ + 20 * timer_.seconds);
    const platform::ChildEnd end = platform::run_child(
        {.arguments = worker_command(common),
         .cancelled = [&] { return !state.doing.empty() && Clock::now() - state.since > limit; }},
        [&](std::string_view line) { state.hear(line); });
    if (!state.lost_device.empty()) return state.lost_device;
    const std::string doing = state.doing.empty() ? "the worker process" : state.doing;
    return end.kind == platform::ChildEnd::Kind::cancelled
               ? fmt::format("{} hung for {:.0f} s; see --timeout", doing, limit.count())
               : fmt::format("{} {}", doing, end.describe());
  }

  [[nodiscard]] std::vector<std::string> worker_command(const CommonOptions& common) const {
    std::vector<std::string> words{core::command_path(), "watch", "--worker"};
    const auto add = [&](const char* option, const std::string& value) {
      if (!value.empty()) words.insert(words.end(), {option, value});
    };
    add("--manifest", common.manifest);
    add("--device", common.device);
    for (const std::string& file : common.plugins) add("--plugin", file);
    for (const std::string& attribute : problems_.attributes) add("--attr", attribute);
    add("--seconds", formats::real_text(timer_.seconds));
    add("--seed", std::to_string(timer_.seed));
    add("--timeout", formats::real_text(timeout_));
    if (common.json) words.emplace_back("--json");
    words.insert(words.end(), problems_.words.begin(), problems_.words.end());
    return words;
  }

  [[nodiscard]] Status work(const CommonOptions& common) const {
    Worker worker({common.json});
    const auto problems = [this](const core::Registry& registry, const core::Device& device) {
      std::vector<core::Problem> all;
      if (problems_.words.empty()) return all;
      for (Case& entry : problems_.cases(registry, device)) all.push_back(std::move(entry.problem));
      return all;
    };
    try {
      present_device(common);
      harness::watch({.check = {.manifest = common.manifest,
                                .extra_files = common.plugins,
                                .device = common.device,
                                .seed = timer_.seed,
                                .timeout_seconds = timeout_},
                      .timer = timer_,
                      .problems = problems},
                     worker);
    } catch (const harness::DeviceLost& error) {
      worker.send(Tag::lost_device, error.what());
    } catch (const base::Error& error) {
      worker.send(Tag::refusal, error.what());
    }
    return AICF_ERROR;
  }

  ProblemArguments problems_;
  harness::TimerOptions timer_;
  double timeout_ = harness::CheckOptions().timeout_seconds;
  bool is_worker_ = false;
};

}  // namespace

std::unique_ptr<Command> make_watch_command() { return std::make_unique<WatchCommand>(); }

}  // namespace aicf::cli
