// The gate's first look at a library.
#include <aicf/base/error.hpp>
#include <mutex>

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

class Opening {
 public:
  Opening(const core::GateRequest& request, const platform::LineToParent& parent)
      : request_(&request), parent_(&parent) {}

  GateVerdict run() {
    GateVerdict verdict{.outcome = GateVerdict::Outcome::kRefused};
    std::shared_ptr<const loader::Library> library;
    try {
      begin("loading it");
      library = loader::Library::open(request_->file);
      verdict.name = step_.name = library->descriptor().name;
      core::VerdictStore store(request_->cache_folder, {}, core::Log());
      report(core::library_sources(library->dependencies(), request_->plugin_folder, store));
      verdict.outcome = GateVerdict::Outcome::kDeclined;
      if (!request_->options_of(verdict.name).empty()) verdict.device = start_and_stop(library);
      verdict.outcome = GateVerdict::Outcome::kPassed;
    } catch (const base::Error& error) {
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
      report({core::watched_source(path, hash, request_->manifest_folder)});
    };
    begin("its `init`");
    const auto plugin = std::make_shared<const loader::Plugin>(library, std::move(settings));
    const bool is_for_gpu = std::ranges::any_of(plugin->variants(), [](const auto& variant) {
      return variant.descriptor.device_kind == AICF_DEVICE_CUDA;
    });
    // Asking for the model opens the driver, which a host must not be made to do for nothing.
    const bool depends = platform::is_loaded(platform::kCudaDriver) ||
                         (is_for_gpu && platform::open_cuda_driver() == nullptr);
    for (const loader::VariantCopy& variant : plugin->variants()) {
      begin("`supported` of " + variant.id);
      ask_about_samples(plugin, variant);
    }
    begin("its `shutdown`");
    return depends ? core::first_gpu_model() : "";
  }

  void begin(const std::string& step) {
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

  const core::GateRequest* request_;
  const platform::LineToParent* parent_;
  std::mutex mutex_;  // a plugin may log from any thread
  GateVerdict step_;
};

}  // namespace

GateVerdict try_opening(const core::GateRequest& request, const platform::LineToParent& parent) {
  return Opening(request, parent).run();
}

}  // namespace aicf::harness
