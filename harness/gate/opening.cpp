// The gate's first look at a library.
#include <aicf/base/error.hpp>
#include <algorithm>

#include "core/gate/build.hpp"
#include "core/model/variant.hpp"
#include "harness/check/op_finder.hpp"
#include "harness/gate/child.hpp"
#include "platform/system.hpp"

namespace aicf::harness {
namespace {

using core::GateVerdict;

constexpr int kTypicalGpu = 90;

/// The host asks every variant of an op about a problem, before it knows which one to check.
void ask_about_samples(const std::shared_ptr<const loader::Plugin>& plugin,
                       const loader::VariantCopy& loaded) {
  const std::shared_ptr<const core::Op> op = op_at_hand(plugin, loaded.descriptor.op);
  if (op == nullptr) return;
  const AicfOpDesc& descriptor = op->descriptor();
  const core::LoadedVariant variant(plugin, loaded);
  const core::Device& device = loaded.descriptor.device_kind == AICF_DEVICE_CPU
                                   ? core::Device::cpu()
                                   : core::Device::described(kTypicalGpu);
  for (const char* sample : std::span(descriptor.samples, descriptor.num_samples)) {
    base::guarded(nullptr, 0, [&] {
      static_cast<void>(variant.fit(
          {op, formats::bind(formats::parse_sample(op->name(), sample), descriptor), device}));
    });
  }
}

void send_source(core::WorkerChannel& parent, const core::GateSource& source) {
  parent.send(core::kSourceTopic, core::fields_of({source.path, core::hash_text(source.hash)}));
}

/// Returns the GPU on which that depended, if any.
std::string start_and_stop(const std::shared_ptr<const loader::Library>& library,
                           const core::GateRequest& request, core::WorkerChannel& parent) {
  loader::HostSettings settings = settings_of(request, library->descriptor().name);
  settings.log = [&](AicfLogLevel, std::string_view) { parent.show_life(); };
  settings.on_watch = [&](const std::string& path, uint64_t hash) {
    send_source(parent, core::watched_source(path, hash, request.manifest_folder));
  };
  parent.announce("its `init`");
  const auto plugin = std::make_shared<const loader::Plugin>(library, std::move(settings));
  const bool is_for_gpu = std::ranges::any_of(plugin->variants(), [](const auto& variant) {
    return variant.descriptor.device_kind == AICF_DEVICE_CUDA;
  });
  // Asking for the model opens the driver, which a host must not be made to do for nothing.
  const bool depends = platform::is_loaded(platform::kCudaDriver) ||
                       (is_for_gpu && platform::open_cuda_driver() == nullptr);
  for (const loader::VariantCopy& variant : plugin->variants()) {
    parent.announce("`supported` of " + variant.id);
    ask_about_samples(plugin, variant);
  }
  parent.announce("its `shutdown`");
  return depends ? core::first_gpu_model() : "";
}

}  // namespace

GateVerdict try_opening(const core::GateRequest& request, core::WorkerChannel& parent) {
  GateVerdict verdict{.outcome = GateVerdict::Outcome::kRefused};
  std::shared_ptr<const loader::Library> library;
  try {
    parent.announce("loading it");
    library = loader::Library::open(request.file);
    verdict.name = library->descriptor().name;
    core::VerdictStore store(request.cache_folder, {}, core::Log());
    for (const core::GateSource& source :
         core::library_sources(library->dependencies(), request.plugin_folder, store)) {
      send_source(parent, source);
    }
    send_verdict(parent, {.name = verdict.name});
    verdict.outcome = GateVerdict::Outcome::kDeclined;
    if (!request.options_of(verdict.name).empty()) {
      verdict.device = start_and_stop(library, request, parent);
    }
    verdict.outcome = GateVerdict::Outcome::kPassed;
  } catch (const base::Error& error) {
    verdict.reason = error.what();
  }
  parent.announce("unloading it");
  library.reset();
  return verdict;
}

}  // namespace aicf::harness
