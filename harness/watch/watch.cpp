#include "harness/watch/watch.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <algorithm>
#include <mutex>
#include <thread>
#include <utility>

#include "harness/check/targets.hpp"
#include "loader/change_watch.hpp"
#include "loader/discovery.hpp"
#include "loader/file_state.hpp"
#include "loader/locations.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::harness {
namespace {

FileMarks sources_of(const Change& change) {
  const loader::Plugin& plugin = *change.plugin;
  std::vector<std::string> paths(plugin.watched_files().begin(), plugin.watched_files().end());
  paths.push_back(plugin.path());
  return FileMarks(paths);
}

class Loop {
 public:
  Loop(const WatchOptions& options, WatchListener& listener)
      : options_(options), listener_(listener) {}

  /// Without a context, those that may have kept one from being made.
  [[nodiscard]] std::vector<std::string> paths() const {
    if (context_) return context_->watched_paths();
    const CheckOptions& check = options_.check;
    const std::string manifest =
        check.manifest.empty() ? loader::read_environment().manifest : check.manifest;
    std::vector<std::string> paths;
    try {
      paths = discovered_files(manifest_for(check), check, /*with_disabled=*/false);
    } catch (const base::Error&) {  // NOLINT(bugprone-empty-catch): loading reports it
    }
    if (!manifest.empty()) paths.push_back(platform::absolute_path(manifest));
    return paths;
  }

  void hold_round() {
    listener_.watching(paths());
    listener_.risking("loading the plugins");
    const bool is_first = !context_;
    const size_t failures = failures_;
    if (!load(is_first)) return;
    listener_.watching(paths());
    const auto registry = context_->registry();
    if (is_first) {
      judge_.trust_bundled(*registry);
      // A plugin that failed may be the one that defines the op.
      if (failures_ == failures)
        options_.problems(*registry, core::Device::parse(options_.check.device));
    }

    const std::vector<Change> changes = judge_.changes(*registry);
    if (is_first && changes.empty() && failures_ == failures) {
      listener_.note("only bundled kernels are loaded; name yours with --plugin or --manifest");
    }
    std::vector<FileMarks> loaded(changes.size());
    std::ranges::transform(changes, loaded.begin(), sources_of);
    // All verdicts come first, since each change races the others.
    std::vector<Change> passed(changes.size());
    for (size_t i = 0; i < changes.size(); ++i) passed[i] = check(changes[i], loaded[i]);
    for (const Change& change : passed) {
      race(change);
      judge_.accept(*registry, change);
    }
  }

 private:
  void fail(const std::string& message) {
    ++failures_;
    listener_.failed(message);
  }

  /// A linker removes its output and then writes it, and that is no failure.
  bool is_still_to_come(const std::string& file) {
    if (loader::change_mark(file) != 0) return platform::is_open_for_writing(file);
    if (!context_) listener_.note(file + " does not exist yet");
    return true;
  }

  bool load(bool is_first) {
    for (const std::string& file : options_.check.extra_files) {
      if (is_still_to_come(loader::resolve_library_path(file))) return false;
    }
    try {
      if (context_) {
        context_->reload();
      } else {
        context_.emplace(context_options());
      }
    } catch (const base::Error& error) {
      pass_on_log({error.what()});
      fail(error.what());
      return false;
    }

    std::vector<std::string> reasons;
    const auto earlier = std::exchange(refused_, {});
    const auto registry = context_->registry();
    for (const loader::Skipped& file : registry->skipped()) {
      if (file.cause != loader::Skipped::Cause::kFailed) continue;
      const auto refusal = refused_.emplace(file.path, loader::change_mark(file.path), file.reason);
      if (is_first && is_bundled(file.path)) continue;  // that is no build of the author's
      reasons.push_back(file.reason);
      if (!earlier.contains(*refusal.first) && !is_still_to_come(file.path)) {
        fail(fmt::format("{} does not load: {}", file.path, file.reason));
      }
    }
    pass_on_log(reasons);
    return true;
  }

  core::ContextOptions context_options() {
    return {.manifest = options_.check.manifest,
            .plugin_files = options_.check.extra_files,
            .live = true,
            .gate = loader::GateLevel::kLoad,  // the full check follows
            .log = [this](AicfLogLevel /*level*/, std::string_view text) {
              const std::scoped_lock lock(log_mutex_);
              log_.emplace_back(text);
            }};
  }

  /// Less what only repeats a failure that is reported anyway.
  void pass_on_log(const std::vector<std::string>& reasons) {
    const std::scoped_lock lock(log_mutex_);
    for (const std::string& text : std::exchange(log_, {})) {
      const auto is_in_text = [&](auto& reason) { return text.find(reason) != std::string::npos; };
      if (std::ranges::none_of(reasons, is_in_text)) listener_.note(text);
    }
  }

  /// The part that passed. Nothing if the checker, which reads the files, may have seen a later
  /// build than the one that is loaded: that has a round of its own to come.
  Change check(const Change& change, const FileMarks& loaded) {
    listener_.checking(change);
    CheckOptions options = options_.check;
    options.plugins = {change.plugin->path()};
    options.allow_unchecked = true;  // there is no exit code, and what is not checked is not raced
    std::erase_if(options.extra_files, [&](const std::string& file) {
      return loader::resolve_library_path(file) == change.plugin->path();
    });
    for (const auto& variant : change.variants) options.only.push_back(variant->id());
    CheckReport report;
    try {
      report = check_plugins(options);
    } catch (const base::Error& error) {
      if (!loaded.changed()) fail(error.what());
    }
    if (loaded.changed()) return judge_.postpone(change);
    if (!report.plugins.empty()) listener_.checked(change, report);
    return judge_.record(change, report);
  }

  [[nodiscard]] const core::Device& device_for(const Change& change) const {
    const bool uses_gpu = std::ranges::any_of(change.variants, [](const auto& variant) {
      return variant->descriptor().device_kind == AICF_DEVICE_CUDA;
    });
    return core::Device::parse(uses_gpu ? options_.check.device : "cpu");
  }

  void race(const Change& passed) {
    if (passed.variants.empty()) return;
    const std::string_view name = passed.plugin->name();
    try {
      const auto registry = context_->registry();
      listener_.risking(fmt::format("finding problems for {}", name));
      std::vector<core::Problem> problems = options_.problems(*registry, device_for(passed));
      if (problems.empty()) problems = sample_problems(*registry, passed, device_for(passed));
      bool any_fits = false;
      for (const core::Problem& problem : problems) {
        listener_.risking(fmt::format("racing {} on {}", name, to_string(problem.spec())));
        const auto challenge = judge_.race(*context_, passed, problem, options_.timer);
        if (challenge) listener_.raced(passed, *challenge);
        any_fits = any_fits || challenge;
      }
      if (!any_fits) listener_.note(why_no_race(passed, problems));
    } catch (const base::Error& error) {
      fail(fmt::format("{} was not raced: {}", name, error.what()));
    }
    pass_on_log({});
  }

  static std::string why_no_race(const Change& passed, std::span<const core::Problem> problems) {
    const core::LoadedVariant& variant = *passed.variants.front();
    for (const core::Problem& problem : problems) {
      if (problem.op().name() == variant.descriptor().op && !problem.is_empty()) {
        return fmt::format("{} was not raced on {}: {}", variant.id(), to_string(problem.spec()),
                           variant.fit(problem).reason);
      }
    }
    return fmt::format("{} was not raced: give it a problem of {}", variant.id(),
                       variant.descriptor().op);
  }

  const WatchOptions& options_;
  WatchListener& listener_;
  std::mutex log_mutex_;
  std::vector<std::string> log_;
  std::optional<core::Context> context_;
  Judge judge_;
  std::set<std::tuple<std::string, uint64_t, std::string>> refused_;  // path, mark and reason
  size_t failures_ = 0;
};

}  // namespace

void watch(const WatchOptions& options, WatchListener& listener) {
  Loop loop(options, listener);
  loader::ChangeWatch files;
  for (;; std::this_thread::sleep_for(loader::ChangeWatch::kInterval)) {
    if (!files.poll(loop.paths())) continue;
    loop.hold_round();
    listener.idle();
  }
}

FileMarks::FileMarks(std::span<const std::string> paths) {
  for (const std::string& path : paths) {
    std::error_code error;
    if (!is_directory(base::to_path(path), error)) marks_[path] = loader::change_mark(path);
  }
}

bool FileMarks::changed() const {
  return std::ranges::any_of(
      marks_, [](const auto& file) { return loader::change_mark(file.first) != file.second; });
}

void FileMarks::wait_for_change() const {
  while (!changed()) std::this_thread::sleep_for(loader::ChangeWatch::kInterval);
}

}  // namespace aicf::harness
