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

void check(const GateRequest& request, core::WorkerChannel& parent) {
  CheckOptions options = options_of(request);
  const PluginReport plugin = list_plugin(request.file, options);
  if (!plugin.findings.empty()) throw base::Error(AICF_ERROR, plugin.findings[0].message);
  std::vector<VariantReport> variants = plugin.variants;
  std::erase_if(variants, [&](const VariantReport& variant) {
    return std::ranges::count(request.variants, variant.id) == 0;
  });
  if (variants.size() != request.variants.size()) {
    throw base::Error(AICF_ERROR, "the plugin's variants have changed since it was loaded");
  }

  std::vector<Finding> findings = check_lifecycle(request.file, options);
  const auto verdict_on = [&](const VariantReport& variant) {
    return gate_verdict_on(variant, findings, request.timeout);
  };
  // A failure may settle the matter. Any other verdict must wait for the plugin's own findings.
  const auto tell = [&](const VariantReport& variant) {
    variant.findings.empty() ? parent.show_life() : send_verdict(parent, verdict_on(variant));
  };
  const auto run = [&] {
    std::ranges::move(check_variants(request.file, variants, options, tell),
                      std::back_inserter(findings));
  };
  run();
  if (!request.problem.empty() && (variants.at(0).obstacle == Obstacle::no_case ||
                                   variants.at(0).obstacle == Obstacle::declined)) {
    options.problem = request.problem;
    run();
  }
  for (const VariantReport& variant : variants) {
    if (variant.findings.empty()) send_verdict(parent, verdict_on(variant));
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

void send_verdict(core::WorkerChannel& parent, const GateVerdict& verdict) {
  parent.send(core::kVerdictTopic, core::fields_of({to_line(verdict)}));
}

void serve_gate(core::WorkerChannel& parent) {
  Verify verify;
  const auto answer = [&](core::Fields fields) {
    const GateRequest request = core::read_gate_request(fields);
    switch (request.task) {
      case core::GateTask::kControl: return send_verdict(parent, try_machine(request));
      case core::GateTask::kLoad: return send_verdict(parent, try_opening(request, parent));
      case core::GateTask::kCheck: return check(request, parent);
      case core::GateTask::kVerify:
        if (!verify) verify = make_verifier(request, parent);
        return send_verdict(parent, verify(request));
    }
  };
  while (parent.answer_next(answer)) continue;
  std::_Exit(EXIT_SUCCESS);  // whatever the plugin has left running
}

}  // namespace aicf::harness
