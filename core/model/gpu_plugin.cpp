#include "core/model/gpu_plugin.hpp"

#include <aicf/base/error.hpp>
#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "core/model/deferred.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/process.hpp"

namespace aicf::core {
namespace {

bool is_gpu_variant(const loader::VariantCopy& variant) {
  return variant.descriptor.device_kind == AICF_DEVICE_CUDA;
}

bool all_gpu_variants_have(uint32_t flags, const loader::Plugin& plugin) {
  return std::ranges::all_of(plugin.variants(), [&](const loader::VariantCopy& variant) {
    return !is_gpu_variant(variant) || (variant.descriptor.flags & flags) == flags;
  });
}

void keep_loaded(std::shared_ptr<const loader::Library> library) {
  if (library->is_linked_in()) return;
  if (library->is_copy() || !library->is_bundled()) return deferred::add(std::move(library));
  // Every context shares a bundled library, so it would only be loaded again.
  static auto* const mutex = new platform::Mutex;
  static auto* const libraries = new std::set<std::shared_ptr<const loader::Library>>;
  const std::scoped_lock lock(*mutex);
  libraries->insert(std::move(library));
}

/// Owns a plugin, and knows the CUDA contexts in which it may have made objects.
class GpuPlugin {
 public:
  explicit GpuPlugin(std::shared_ptr<const loader::Plugin> plugin)
      : plugin_(std::move(plugin)),
        has_objects_(!all_gpu_variants_have(AICF_VARIANT_HOST_INSTANCE, *plugin_)) {}
  GpuPlugin(const GpuPlugin&) = delete;
  GpuPlugin& operator=(const GpuPlugin&) = delete;

  ~GpuPlugin() {
    const auto is_gone = [](const auto& use) { return !use.first->has_context(use.second); };
    if (platform::cuda::is_inherited() || std::ranges::any_of(context_ids_, is_gone)) {
      platform::abandon(std::make_unique<decltype(plugin_)>(std::move(plugin_)).release());
    }
  }

  [[nodiscard]] const loader::Plugin& plugin() const { return *plugin_; }
  [[nodiscard]] bool has_objects() const { return has_objects_; }

  void note_use(const Device& gpu) {
    if (!has_objects_) return;
    const std::scoped_lock lock(mutex_);
    if (context_ids_.try_emplace(&gpu, gpu.context_id()).first->second == gpu.context_id()) return;
    throw base::Error(AICF_ERROR,
                      gpu.name() + " was reset after its plugin had used it; make a new context");
  }

 private:
  std::shared_ptr<const loader::Plugin> plugin_;
  bool has_objects_;
  std::mutex mutex_;
  std::map<const Device*, uint64_t> context_ids_;
};

struct EndGpuPlugin {
  void operator()(const loader::Plugin* /*plugin*/) {
    std::shared_ptr<GpuPlugin> last = std::move(owner);
    if (!Device::any_gpu_was_used() || !platform::cuda::is_open()) return;
    if (last->has_objects()) return deferred::add(std::move(last));
    auto library = last->plugin().library();
    last = nullptr;
    keep_loaded(std::move(library));
  }

  std::shared_ptr<GpuPlugin> owner;
};

}  // namespace

std::shared_ptr<const loader::Plugin> outliving_its_work(
    std::shared_ptr<const loader::Plugin> plugin) {
  if (std::ranges::none_of(plugin->variants(), is_gpu_variant)) return plugin;
  const loader::Plugin* pointer = plugin.get();
  return {pointer, EndGpuPlugin{std::make_shared<GpuPlugin>(std::move(plugin))}};
}

void note_use(const std::shared_ptr<const loader::Plugin>& plugin, const Device& gpu) {
  if (const auto* end = std::get_deleter<EndGpuPlugin>(plugin)) end->owner->note_use(gpu.whole());
}

bool ends_with_its_context(const loader::Plugin& plugin) {
  return !all_gpu_variants_have(AICF_VARIANT_HOST_STATE | AICF_VARIANT_HOST_INSTANCE, plugin) &&
         !plugin.library()->is_bundled();
}

}  // namespace aicf::core
