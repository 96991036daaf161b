#include "core/gate/gate.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <algorithm>
#include <map>

#include "core/gate/build.hpp"
#include "core/gate/client.hpp"
#include "formats/error.hpp"
#include "formats/text.hpp"
#include "loader/file_state.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/file.hpp"

namespace aicf::core {
namespace {

using base::to_path;
using loader::GateLevel;
using Outcome = GateVerdict::Outcome;

/// What the loader will give the plugin of that name in this file; empty if it will not start it.
std::string options_for(std::string_view name, const loader::Candidate& candidate,
                        const loader::Manifest& manifest) {
  const loader::PluginEntry* entry =
      candidate.entry != nullptr ? candidate.entry : manifest.find_plugin(name);
  if (entry == nullptr) return "{}";
  return entry->enabled || candidate.named_by_caller ? entry->options_json : "";
}

/// Whether this process has a context on a GPU. Asking makes none.
bool is_in_use(const Device& gpu) {
  int handle = 0;
  unsigned flags = 0;
  int active = 0;
  platform::cuda::call("cuDeviceGet", &handle, gpu.id().index);
  platform::cuda::call("cuDevicePrimaryCtxGetState", handle, &flags, &active);
  return active != 0;
}

/// The CPU and one GPU of each model. Other processes may need the GPUs that this one does not use.
std::vector<const Device*> devices_to_check_on(const loader::Plugin& plugin,
                                               Gate::Eagerness eagerness) {
  std::vector<const Device*> devices{&Device::cpu()};
  if (std::ranges::none_of(plugin.variants(), [](const loader::VariantCopy& variant) {
        return variant.descriptor.device_kind == AICF_DEVICE_CUDA;
      })) {
    return devices;
  }
  std::map<std::string, const Device*> gpus;
  for (int index = Device::gpu_count(); index-- > 0;) {
    const Device& gpu = Device::of({AICF_DEVICE_CUDA, index});
    if (is_in_use(gpu)) gpus[gpu.model()] = &gpu;
  }
  for (int index = 0; index < Device::gpu_count(); ++index) {
    const Device& gpu = Device::of({AICF_DEVICE_CUDA, index});
    if (eagerness == Gate::Eagerness::kAllDevices) gpus.emplace(gpu.model(), &gpu);
  }
  for (const auto& [model, gpu] : gpus) devices.push_back(gpu);
  return devices;
}

std::string why_kept_out(const GateVerdict& verdict) {
  if (verdict.outcome == Outcome::kUndecided) {
    return "the gate could not decide, and will try again at the next load: " + verdict.reason;
  }
  if (verdict.level == GateLevel::kLoad) return "in a child process, " + verdict.reason;
  return fmt::format("{} {}: {}{}", verdict.name,
                     verdict.is_failure() ? "failed its check" : "could not be checked",
                     verdict.reason,
                     verdict.outcome == Outcome::kError
                         ? "; the gate could not decide whether the machine caused that, and will "
                           "try again at the next load"
                         : "");
}

/// A library is trusted or not as a whole. But a plugin that is built from files at run time holds
/// the work of many hands, and loses just the variant, unless an earlier version of that can serve.
bool sinks_plugin(const GateVerdict& verdict, const loader::Plugin& plugin,
                  const loader::Plugin* serving, const loader::Manifest& manifest) {
  // What stands in for a description that cannot be parsed has no op.
  if (verdict.may_serve() && verdict.outcome != Outcome::kNoOp) return false;
  if (verdict.outcome == Outcome::kUndecided) return true;
  if (!manifest.settings_of(verdict.name).enabled) return false;
  if (plugin.watched_files().empty()) return verdict.is_failure();
  return serving != nullptr &&
         std::ranges::any_of(serving->variants(), [&](const loader::VariantCopy& old) {
           if (old.id == verdict.name) return old.descriptor.fingerprint != verdict.fingerprint;
           // One variant NAME stands in for a family NAME.* whose description has a mistake.
           return old.id.starts_with(verdict.name + ".") &&
                  std::ranges::count(plugin.variants(), old.id, &loader::VariantCopy::id) == 0;
         });
}

}  // namespace

std::string sample_of(const Problem& problem) {
  return formats::to_sample(formats::spec_of(CallFrame(problem).call(), problem.op().descriptor()));
}

Gate::Gate(const loader::Manifest& manifest, VerdictStore& store, Settings settings)
    : manifest_(&manifest), store_(&store), settings_(std::move(settings)) {}

GateRequest Gate::request_for(GateTask task, const std::string& original,
                              const std::string& file_to_open) const {
  const std::filesystem::path manifest =
      to_path(manifest_->folder) / to_path(manifest_->path).filename();
  return {.task = task,
          .timeout = manifest_->gate_timeout,
          .file = file_to_open,
          .plugin_folder = platform::folder_of(original),
          .manifest_folder = manifest_->folder,
          .cache_folder = settings_.cache_folder,
          .manifest = manifest_->folder.empty() ? "" : base::to_utf8(manifest),
          .other_files = settings_.plugin_files};
}

GateRequest Gate::request_for(GateTask task, const loader::Plugin& plugin,
                              const Device& device) const {
  GateRequest request = request_for(task, plugin.path(), plugin.library()->file_for_child());
  if (device.is_gpu()) request.device = device.name();
  request.options = {{"*", plugin.options_json()}};
  return request;
}

void Gate::admit_library(const loader::LibraryFile& file, const loader::Candidate& candidate) {
  if (settings_.level == GateLevel::kOff) return;
  if (file.is_bundled() &&
      options_for(loader::library_stem(file.path()), candidate, *manifest_) == "{}") {
    return;
  }
  const GateVerdict verdict = verdict_on_library(file, candidate);
  // An `init` that declines does no harm, and here it can log its reasons.
  if (verdict.outcome == Outcome::kPassed || verdict.outcome == Outcome::kDeclined) return;
  if (verdict.outcome == Outcome::kRefused) formats::reject("{}", verdict.reason);
  std::vector<std::string> sources;
  for (const GateSource& source : verdict.sources) {
    std::string path = path_of(source, manifest_->folder, platform::folder_of(file.path()));
    if (!path.empty()) sources.push_back(std::move(path));
  }
  throw loader::Quarantine(why_kept_out(verdict), verdict.name, std::move(sources));
}

GateVerdict Gate::verdict_on_library(const loader::LibraryFile& file,
                                     const loader::Candidate& candidate) {
  const auto is_current = [&](const GateSource& source) {
    return is_unchanged(source, manifest_->folder, platform::folder_of(file.path()), *store_);
  };
  const auto options_hash = [&](const GateVerdict& verdict) {
    return loader::hash_bytes(options_for(verdict.name, candidate, *manifest_));
  };
  const uint64_t content_hash = file.is_copy() ? file.content_hash() : store_->hash_of(file.path());
  for (GateVerdict& verdict : store_->about(content_hash)) {
    if (verdict.level == GateLevel::kLoad && verdict.checker == checker_version() &&
        verdict.holds_at(manifest_->gate_timeout) &&
        verdict.options_hash == options_hash(verdict) &&
        std::ranges::all_of(verdict.sources, is_current) &&
        (verdict.device.empty() || verdict.device == first_gpu_model())) {
      return std::move(verdict);
    }
  }

  GateRequest request = request_for(GateTask::kLoad, file.path(), file.file_for_child());
  // Which table applies depends on the plugin's own name, which only the child will learn.
  if (candidate.entry != nullptr) request.options.emplace_back("*", candidate.entry->options_json);
  for (const loader::PluginEntry& entry : manifest_->plugins) {
    std::string options = options_for(entry.name, candidate, *manifest_);
    if (options != request.options_of(entry.name)) {
      request.options.emplace_back(entry.name, std::move(options));
    }
  }
  settings_.log(AICF_LOG_INFO, "gate: opening " + file.path() + " in a child process");
  GateVerdict verdict = open_in_worker(request, settings_.cancelled);
  verdict.content_hash = content_hash;
  verdict.checker = checker_version();
  verdict.options_hash = options_hash(verdict);
  if (verdict.outcome == Outcome::kFailed) verdict.device = first_gpu_model();
  // A child that died before it knew the plugin's name has not named the dependencies either, and
  // one of those may get mended. Only a hang costs too much to meet again.
  const bool is_whole = !verdict.name.empty() || verdict.hung_for > 0;
  // Unless it is a copy, the child may have opened other bytes than were hashed.
  if (is_whole && content_hash == file.content_hash()) store_->remember({&verdict, 1});
  return verdict;
}

void Gate::admit_instance(loader::Plugin& plugin, const loader::Plugin* serving) {
  if (settings_.eagerness == Eagerness::kNone || !is_foreign(plugin)) return;
  const auto settles = [&](const GateVerdict& verdict) {
    return sinks_plugin(verdict, plugin, serving, *manifest_);
  };
  std::vector<GateVerdict> verdicts;
  const auto take = [&](const GateVerdict& verdict) {
    if (settles(verdict)) {
      throw loader::Quarantine(why_kept_out(verdict), std::string(plugin.name()),
                               {plugin.watched_files().begin(), plugin.watched_files().end()});
    }
    verdicts.push_back(verdict);
  };

  for (const Device* device : devices_to_check_on(plugin, settings_.eagerness)) {
    std::vector<GateVerdict> unknown;
    for (const loader::VariantCopy& variant : plugin.variants()) {
      if (variant.descriptor.device_kind != device->id().kind) continue;
      GateVerdict key = key_of(plugin, variant, *device, *store_);
      const auto verdict = remembered_verdict(key, manifest_->gate_timeout, *store_);
      verdict ? take(*verdict) : unknown.push_back(std::move(key));
    }
    if (unknown.empty()) continue;
    std::ranges::for_each(
        run_check(request_for(GateTask::kCheck, plugin, *device), unknown, settles), take);
  }
  for (const GateVerdict& verdict : verdicts) {
    if (!verdict.may_serve()) plugin.quarantine({verdict.name, why_kept_out(verdict)});
  }
}

// Only a caller's problem can show that one which accepted no case is of any use.
GateVerdict Gate::check(const GateVerdict& key, const LoadedVariant& variant,
                        const Problem& problem) {
  const auto known = remembered_verdict(key, manifest_->gate_timeout, *store_);
  if (known && known->outcome != Outcome::kNoCase) return *known;
  GateRequest request = request_for(GateTask::kCheck, variant.plugin(), problem.device());
  request.problem = sample_of(problem);
  return run_check(std::move(request), {&key, 1}, [](const GateVerdict&) { return false; }).back();
}

std::vector<GateVerdict> Gate::run_check(GateRequest request, std::span<const GateVerdict> keys,
                                         const std::function<bool(const GateVerdict&)>& settles) {
  for (const GateVerdict& key : keys) request.variants.push_back(key.name);
  settings_.log(AICF_LOG_INFO, "gate: checking " + base::join(request.variants, ", "));
  std::vector<GateVerdict> verdicts;
  for (const GateVerdict& found : check_in_worker(request, settings_.cancelled, settles)) {
    const auto key = std::ranges::find(keys, found.name, &GateVerdict::name);
    verdicts.push_back(decided(key != keys.end() ? *key : keys[0], found));
  }
  store_->remember(verdicts);
  return verdicts;
}

}  // namespace aicf::core
