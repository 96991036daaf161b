#include "harness/check/check.hpp"

#include <aicf/base/portable.hpp>
#include <algorithm>
#include <chrono>
#include <fstream>
#include <map>
#include <mutex>

#include "formats/error.hpp"
#include "formats/model_workload.hpp"
#include "formats/names.hpp"
#include "formats/op_names.hpp"
#include "formats/workload.hpp"
#include "harness/check/reproduce.hpp"
#include "harness/check/supervisor.hpp"
#include "harness/check/targets.hpp"
#include "harness/gate/verdicts.hpp"
#include "loader/discovery.hpp"
#include "ops/builtin.hpp"
#include "platform/file.hpp"
#include "platform/parallel.hpp"

namespace aicf::harness {
namespace {

using base::quote;
using formats::reject;

/// More processes than this only queue for the GPU.
constexpr size_t kMostJobs = 12;

/// Each variant takes the cases of its own op, so one with a misspelt op would go to none.
void validate_workload(const std::string& file) {
  if (formats::names_model(file)) {
    reject(
        "{} is no workload file. For a model's shapes, `aicf bench` verifies each variant, and "
        "aicf.write_workload(path, aicf.read_workload(model)) writes a file for `check`",
        file);
  }
  platform::open_file(file);  // each child reads it again, so a pipe will not do
  const std::vector<formats::WorkloadCase> cases = formats::read_workload(file);
  if (cases.empty()) reject("{} has no [[case]]", file);
  std::vector<std::string> built_in;
  for (const AicfOpDesc* op : ops::builtin_ops()) built_in.emplace_back(op->name);
  for (const formats::WorkloadCase& entry : cases) {
    const std::string& op = entry.problem.op;
    if (formats::glob_matches("?*.?*", op) || std::ranges::count(built_in, op) != 0) continue;
    reject("{}: there is no op {}{}", entry.where, quote(op), formats::op_suggestion(op, built_in));
  }
}

void validate(const CheckOptions& options) {
  const std::string& device = options.device;
  const bool is_ordinal = device.starts_with("cuda:") && device.size() > 5 &&
                          device.find_first_not_of("0123456789", 5) == std::string::npos;
  if (!device.empty() && device != "cpu" && device != "cuda" && !is_ordinal) {
    reject("cannot check on the device {}: give cpu, cuda or cuda:N", quote(device));
  }
  if (!(options.timeout_seconds > 0)) reject("the timeout must be above 0 seconds");
  formats::parse_sample("", options.problem);
  for (const std::string& file : options.workloads) validate_workload(file);
  for (const std::string& file : options.extra_files)
    file_named_by(loader::resolve_library_path(file));
}

void note_if_bare(PluginReport& plugin) {
  if (plugin.variants.empty() && plugin.findings.empty() && plugin.unchecked.empty()) {
    plugin.unchecked.emplace_back("it has no variants to check");
  }
}

/// A run without one verdict proves nothing, even if no plugin was named.
void fail_if_nothing_was_checked(CheckReport& report) {
  if (report.count(Verdict::passed) != 0 || report.count(Verdict::failed) != 0) return;
  for (PluginReport& plugin : report.plugins) {
    note_if_bare(plugin);
    plugin.must_be_checked = true;
  }
}

/// Only the children know the ops, so this is learnt from their reports.
void reject_case_that_no_op_takes(const CheckReport& report) {
  std::map<std::string, std::string> objection_by_op;
  for (const PluginReport& plugin : report.plugins) {
    for (const VariantReport& variant : plugin.variants) {
      std::string& objection = objection_by_op[variant.op];
      if (variant.obstacle == Obstacle::invalid_case) objection = variant.unchecked_reason;
    }
  }
  std::string objections;
  for (const auto& [op, objection] : objection_by_op) {
    if (objection.empty()) return;
    objections += "\n  " + objection;
  }
  if (!objections.empty()) reject("the case is not valid for any op to be checked:{}", objections);
}

class Checker {
 public:
  Checker(const CheckOptions& options, const ProgressSink& on_progress)
      : options_(options),
        on_progress_(&on_progress),
        manifest_(manifest_for(options)),
        jobs_(options.jobs != 0 ? options.jobs : std::min(platform::usable_cores(), kMostJobs)) {}

  std::vector<PluginReport> run() {
    if (options_.plugins.empty()) add_enabled_plugins();
    for (const std::string& argument : options_.plugins) add_named(argument);
    if (!options_.only.empty()) keep_only_matching();
    for (PluginReport& plugin : plugins_) {
      if (plugin.must_be_checked) note_if_bare(plugin);
      plugin.must_be_checked = (plugin.must_be_checked || options_.device.starts_with("cuda")) &&
                               !options_.allow_unchecked;
      progress_.total += plugin.variants.size();
      // One named file may define the op of another.
      if (!options_.plugins.empty()) options_.extra_files.push_back(plugin.path);
    }
    if (*on_progress_) (*on_progress_)(progress_);
    const std::vector<std::function<void()>> work = divide_work();
    platform::parallel_for(work.size(), jobs_, [&](size_t piece) { work[piece](); });
    return std::move(plugins_);
  }

 private:
  [[nodiscard]] std::vector<PluginReport> list(const std::vector<std::string>& files) const {
    std::vector<PluginReport> plugins(files.size());
    platform::parallel_for(files.size(), jobs_, [&](size_t file) {
      plugins[file] = list_plugin(files[file], options_);
    });
    return plugins;
  }

  void add_enabled_plugins() {
    for (PluginReport& plugin : list(discovered_files(manifest_, options_, false))) {
      plugin.must_be_checked =
          std::ranges::count(options_.extra_files, plugin.path, loader::resolve_library_path) != 0;
      const loader::PluginEntry* entry = entry_for(manifest_, plugin.path, plugin.name);
      const bool disabled = entry != nullptr && !entry->enabled && !plugin.must_be_checked;
      const bool shadowed = std::ranges::any_of(plugins_, [&](const PluginReport& earlier) {
        return earlier.name == plugin.name && earlier.findings.empty();
      });
      if (disabled || shadowed) continue;
      std::erase_if(plugin.variants, [&](const VariantReport& variant) {
        return !manifest_.settings_of(variant.id).enabled;
      });
      plugins_.push_back(std::move(plugin));
    }
    if (plugins_.empty()) reject("there is no enabled plugin to check");
  }

  void add_named(const std::string& argument) {
    const std::string file = file_named_by(argument);
    PluginReport plugin = file.empty() ? find_by_name(argument) : list_plugin(file, options_);
    plugin.must_be_checked = true;
    if (std::ranges::count(plugins_, plugin.path, &PluginReport::path) == 0) {
      plugins_.push_back(std::move(plugin));
    }
  }

  /// Of two plugins with one name the earlier serves, so every file up to the likely one is asked.
  [[nodiscard]] PluginReport find_by_name(const std::string& name) const {
    const std::vector<std::string> files = discovered_files(manifest_, options_, true);
    const auto likely = std::ranges::find(files, name, loader::library_stem);
    const auto rest = likely == files.end() ? likely : likely + 1;
    std::vector<std::string> names;
    for (const auto& group : {std::vector(files.begin(), rest), std::vector(rest, files.end())}) {
      for (PluginReport& plugin : list(group)) {
        const loader::PluginEntry* entry = entry_for(manifest_, plugin.path, plugin.name);
        if (plugin.name == name || (entry != nullptr && entry->name == name)) return plugin;
        names.push_back(plugin.name);
      }
    }
    reject("there is no plugin named {}{} (a file is given with its suffix or folder)", quote(name),
           base::suggestion(name, names));
  }

  void keep_only_matching() {
    std::vector<std::string> ids;
    for (const PluginReport& plugin : plugins_) {
      for (const VariantReport& variant : plugin.variants) ids.push_back(variant.id);
    }
    const auto matches = [](const std::string& glob, const std::string& id) {
      return formats::id_matches(glob, id) || formats::glob_matches(glob + "/*", id);
    };
    const bool all_loaded =
        std::ranges::all_of(plugins_, [](const auto& plugin) { return plugin.findings.empty(); });
    for (const std::string& glob : options_.only) {
      if (all_loaded && std::ranges::none_of(ids, [&](auto& id) { return matches(glob, id); })) {
        reject("no variant matches {}{}", quote(glob), base::suggestion(glob, ids));
      }
    }
    for (PluginReport& plugin : plugins_) {
      plugin.must_be_checked = true;  // what a glob picks is named
      plugin.unchecked.clear();
      std::erase_if(plugin.variants, [&](const VariantReport& variant) {
        return std::ranges::none_of(options_.only,
                                    [&](auto& glob) { return matches(glob, variant.id); });
      });
    }
    std::erase_if(plugins_, [](const PluginReport& plugin) {
      return plugin.variants.empty() && plugin.findings.empty();
    });
  }

  /// A CPU variant gets a child to itself. GPU variants share some, as CUDA is slow to start.
  std::vector<std::function<void()>> divide_work() {
    const size_t share = std::max<size_t>(1, base::ceil_div(progress_.total, 2 * jobs_ - 1));
    std::vector<std::function<void()>> work;
    for (PluginReport& plugin : plugins_) {
      if (!plugin.findings.empty() && plugin.variants.empty()) continue;
      for (std::span<VariantReport> rest = plugin.variants; !rest.empty();) {
        size_t count = 1;
        while (count < std::min(share, rest.size()) && rest[0].on_gpu && rest[count].on_gpu)
          ++count;
        work.emplace_back([this, &plugin, variants = rest.first(count)] {
          add_findings(plugin, check_variants(plugin.path, variants, options_,
                                              [this](const auto& variant) { tell(variant); }));
        });
        rest = rest.subspan(count);
      }
      work.emplace_back(
          [this, &plugin] { add_findings(plugin, check_lifecycle(plugin.path, options_)); });
    }
    return work;
  }

  /// Several children may meet the same fault.
  void add_findings(PluginReport& plugin, std::vector<Finding> findings) {
    const std::lock_guard lock(mutex_);
    for (Finding& finding : findings) {
      if (std::ranges::count(plugin.findings, finding.message, &Finding::message) == 0) {
        plugin.findings.push_back(std::move(finding));
      }
    }
    std::ranges::sort(plugin.findings, {}, &Finding::rule);
  }

  void tell(const VariantReport& variant) {
    const std::lock_guard lock(mutex_);
    ++progress_.done;
    if (variant.verdict() == Verdict::failed) ++progress_.failed;
    if (*on_progress_) (*on_progress_)(progress_);
  }

  CheckOptions options_;
  const ProgressSink* on_progress_;
  loader::Manifest manifest_;
  size_t jobs_;
  std::vector<PluginReport> plugins_;
  std::mutex mutex_;
  CheckProgress progress_;
};

}  // namespace

CheckReport check_plugins(const CheckOptions& options, const ProgressSink& on_progress) {
  validate(options);
  const auto begun = std::chrono::steady_clock::now();
  CheckReport report{.seed = options.seed, .plugins = Checker(options, on_progress).run()};
  report.seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - begun).count();
  reject_case_that_no_op_takes(report);
  if (!options.allow_unchecked) fail_if_nothing_was_checked(report);
  add_reproduce_commands(report, options);
  remember_verdicts(report, options);
  return report;
}

}  // namespace aicf::harness
