// The child's side of the core's gate. core/gate/request.hpp says what it is asked.
#include <fmt/core.h>

#include <aicf/sdk/call.hpp>
#include <cstdlib>
#include <mutex>

#include "core/device.hpp"
#include "core/gate/request.hpp"
#include "core/platform/child.hpp"
#include "core/platform/system.hpp"
#include "formats/path.hpp"
#include "harness/check/supervisor.hpp"
#include "harness/data/memory.hpp"
#include "loader/plugin.hpp"

namespace aicf::harness {
namespace {

using core::GateRequest;
using core::GateVerdict;
using loader::GateLevel;
using Outcome = GateVerdict::Outcome;

/// More than the quick check needs on any device.
constexpr size_t kRoomBytes = size_t{256} << 20;

loader::HostSettings settings_of(const GateRequest& request, std::string_view plugin) {
  return {.options_json = request.options_of(plugin),
          .manifest_folder = request.manifest_folder,
          .cache_folder = request.cache_folder,
          .plugin_folder = request.plugin_folder};
}

/// Takes a library through its whole life.
class Opening {
 public:
  Opening(const GateRequest& request, const core::LineToParent& parent)
      : request_(&request), parent_(&parent) {}

  GateVerdict run() {
    GateVerdict verdict{.outcome = Outcome::kRefused};
    std::shared_ptr<const loader::Library> library;
    try {
      begin("loading it");
      library = loader::Library::open(request_->file);
      verdict.name = step_.name = library->descriptor().name;
      verdict.outcome = Outcome::kDeclined;
      if (!request_->options_of(verdict.name).empty()) verdict.gpu = start_and_stop(library);
      verdict.outcome = Outcome::kPassed;
    } catch (const sdk::Error& error) {
      verdict.reason = error.what();
    }
    begin("unloading it");
    library.reset();
    return verdict;
  }

 private:
  /// Returns the GPU on which that depended, if any.
  std::string start_and_stop(const std::shared_ptr<const loader::Library>& library) {
    loader::HostSettings settings = settings_of(*request_, step_.name);
    settings.log = [this](AicfLogLevel, std::string_view) { report({}); };  // it is not stuck
    settings.on_watch = [this](const std::string& path, uint64_t hash) {
      const std::filesystem::path relative =
          formats::to_path(path).lexically_relative(formats::to_path(request_->manifest_folder));
      report({{relative.empty() ? path : "./" + formats::to_utf8(relative), hash}});
    };
    begin("its `init`");
    const loader::Plugin plugin(library, std::move(settings));
    const bool is_for_gpu = std::ranges::any_of(plugin.variants(), [](const auto& variant) {
      return variant.descriptor.device_kind == AICF_DEVICE_CUDA;
    });
    // Asking for the model opens the driver, which a host must not be made to do for nothing.
    const bool depends = core::system::is_loaded(core::system::kCudaDriver) ||
                         (is_for_gpu && core::system::open_cuda_driver() == nullptr);
    begin("its `shutdown`");
    return depends ? core::first_gpu_model() : "";
  }

  void begin(const char* step) {
    {
      const std::scoped_lock lock(mutex_);
      step_.reason = step;
    }
    report({});
  }

  void report(std::vector<core::GateSource> sources) {
    const std::scoped_lock lock(mutex_);
    step_.sources = std::move(sources);
    parent_->write(to_line(step_));
  }

  const GateRequest* request_;
  const core::LineToParent* parent_;
  std::mutex mutex_;  // a plugin may log from any thread
  GateVerdict step_;
};

GateVerdict failure_of(const VariantReport& variant, const Finding& finding, double timeout) {
  std::string reason = fmt::format("[{}] {}", name_of(finding.rule), finding.message);
  if (!finding.problem.empty()) reason += fmt::format(", in {} {}", variant.op, finding.problem);
  const bool is_own_fault = !finding.killed_from_outside && !core::blames_machine(finding.message);
  return {.name = variant.id,
          .fingerprint = variant.fingerprint,
          .outcome = is_own_fault ? Outcome::kFailed : Outcome::kUndecided,
          .reason = std::move(reason),
          .hung_for = finding.rule == Rule::hang ? timeout : 0};
}

GateVerdict verdict_on(const VariantReport& variant, double timeout) {
  if (!variant.findings.empty()) return failure_of(variant, variant.findings[0], timeout);
  GateVerdict verdict{
      .name = variant.id, .fingerprint = variant.fingerprint, .reason = variant.unchecked_reason};
  if (variant.verdict() == Verdict::passed) verdict.outcome = Outcome::kPassed;
  if (variant.obstacle == Obstacle::no_op) verdict.outcome = Outcome::kNoOp;
  if (variant.obstacle == Obstacle::no_reference) verdict.outcome = Outcome::kNoReference;
  if (variant.obstacle == Obstacle::no_case && !core::blames_machine(verdict.reason)) {
    verdict.outcome = Outcome::kNoCase;
  }
  return verdict;
}

void check(const GateRequest& request, const core::LineToParent& parent) {
  const CheckOptions options{.manifest = request.manifest,
                             .extra_files = request.other_files,
                             .device = request.device.empty() ? "cpu" : request.device,
                             .quick = true,
                             .timeout_seconds = request.timeout,
                             .jobs = 1,
                             .for_gate = settings_of(request, "*")};
  const auto send = [&](const GateVerdict& verdict) { parent.write(to_line(verdict)); };
  const PluginReport plugin = list_plugin(request.file, options);
  if (!plugin.findings.empty()) return send({.reason = plugin.findings[0].message});
  std::vector<VariantReport> variants = plugin.variants;
  std::erase_if(variants, [&](const VariantReport& variant) {
    return std::ranges::count(request.variants, variant.id) == 0;
  });

  // A variant that was not reached is spoken for by the finding that stopped the plugin.
  std::vector<GateVerdict> unreached;
  std::vector<Finding> findings =
      check_variants(request.file, variants, options, [&](const VariantReport& variant) {
        GateVerdict verdict = verdict_on(variant, request.timeout);
        const bool is_open = verdict.outcome == Outcome::kUndecided && variant.findings.empty();
        is_open ? unreached.push_back(std::move(verdict)) : send(verdict);
      });
  // A library that stays in memory wastes some, and harms no call.
  std::erase_if(findings, [](const Finding& finding) { return finding.rule == Rule::unload; });
  if (findings.empty()) return void(std::ranges::for_each(unreached, send));
  for (const VariantReport& variant : variants) {
    send(failure_of(variant, findings[0], request.timeout));
  }
}

GateVerdict try_machine(const GateRequest& request) try {
  for (const std::string& name : {std::string("cpu"), request.device}) {
    if (name.empty()) continue;
    const core::Device& device = core::Device::parse(name);
    const core::DeviceScope scope(device);
    const std::unique_ptr<Memory> memory = Memory::of(device.id());
    const Allocation room = memory->allocate(kRoomBytes);
    memory->fill(room.get(), std::byte{0}, device.is_gpu() ? kRoomBytes : 1, nullptr);
    memory->wait(nullptr);
  }
  return {.outcome = Outcome::kPassed};
} catch (const std::exception& error) {
  return {.reason = std::string("the machine lacks room: ") + error.what()};
}

}  // namespace

void run_gate_child(const std::string& text) {
  const GateRequest request = core::parse_gate_request(text);
  const core::LineToParent parent;
  switch (request.level) {
    case GateLevel::kOff: parent.write(to_line(try_machine(request))); break;
    case GateLevel::kLoad: parent.write(to_line(Opening(request, parent).run())); break;
    case GateLevel::kCheck: check(request, parent); break;
  }
  std::_Exit(EXIT_SUCCESS);  // the verdict is given, whatever the plugin has left running
}

}  // namespace aicf::harness
