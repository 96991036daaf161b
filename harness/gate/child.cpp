#include "harness/gate/child.hpp"

#include <aicf/base/error.hpp>
#include <cstdlib>

#include "core/model/device.hpp"
#include "harness/check/supervisor.hpp"
#include "harness/data/memory.hpp"
#include "harness/gate/verdicts.hpp"

namespace aicf::harness {
namespace {

using core::GateRequest;
using core::GateVerdict;
using Outcome = GateVerdict::Outcome;

/// What the checker needs for all but its largest cases.
constexpr size_t kRoomBytes = size_t{256} << 20;

void check(const GateRequest& request, const platform::LineToParent& parent) {
  CheckOptions options = options_of(request);
  const PluginReport plugin = list_plugin(request.file, options);
  if (!plugin.findings.empty()) {
    return parent.write(to_line(GateVerdict{.reason = plugin.findings[0].message}));
  }
  std::vector<VariantReport> variants = plugin.variants;
  std::erase_if(variants, [&](const VariantReport& variant) {
    return std::ranges::count(request.variants, variant.id) == 0;
  });

  std::vector<Finding> findings = check_lifecycle(request.file, options);
  const auto verdict_on = [&](const VariantReport& variant) {
    return gate_verdict_on(variant, findings, request.timeout);
  };
  // A failure may settle the matter. Any other verdict must wait for the plugin's own findings.
  const auto tell = [&](const VariantReport& variant) {
    parent.write(variant.findings.empty() ? "" : to_line(verdict_on(variant)));
  };
  const auto run = [&] {
    std::ranges::move(check_variants(request.file, variants, options, tell),
                      std::back_inserter(findings));
  };
  run();
  if (!request.problem.empty() && variants.at(0).obstacle == Obstacle::no_case) {
    options.problem = request.problem;
    run();
  }
  for (const VariantReport& variant : variants) {
    if (variant.findings.empty()) parent.write(to_line(verdict_on(variant)));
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

loader::HostSettings settings_of(const GateRequest& request, std::string_view plugin) {
  return {.options_json = request.options_of(plugin),
          .manifest_folder = request.manifest_folder,
          .cache_folder = request.cache_folder,
          .plugin_folder = request.plugin_folder};
}

CheckOptions options_of(const GateRequest& request) {
  return {.manifest = request.manifest,
          .extra_files = request.other_files,
          .device = request.device.empty() ? "cpu" : request.device,
          .timeout_seconds = request.timeout,
          .jobs = 1,
          .for_gate = settings_of(request, "*")};
}

void run_gate_child(const std::string& text) {
  const GateRequest request = core::parse_gate_request(text);
  const platform::LineToParent parent;
  switch (request.task) {
    case core::GateTask::kControl: parent.write(to_line(try_machine(request))); break;
    case core::GateTask::kLoad: parent.write(to_line(try_opening(request, parent))); break;
    case core::GateTask::kCheck: check(request, parent); break;
    case core::GateTask::kVerify: serve_verifications(request, parent); break;
  }
  std::_Exit(EXIT_SUCCESS);  // the verdict is given, whatever the plugin has left running
}

}  // namespace aicf::harness
