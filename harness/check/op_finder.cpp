#include "harness/check/op_finder.hpp"

#include "core/gate/gate.hpp"
#include "harness/check/targets.hpp"
#include "loader/locations.hpp"
#include "ops/builtin.hpp"

namespace aicf::harness {

std::shared_ptr<const core::Op> op_at_hand(const std::shared_ptr<const loader::Plugin>& plugin,
                                           std::string_view name) {
  for (const AicfOpDesc* op : ops::builtin_ops()) {
    if (op->name == name) return std::make_shared<core::Op>(*op, nullptr);
  }
  for (const loader::OpCopy& op : plugin->ops()) {
    if (op.descriptor().name == name) return std::make_shared<core::Op>(op.descriptor(), plugin);
  }
  return nullptr;
}

std::shared_ptr<const core::Op> OpFinder::find(const std::shared_ptr<const loader::Plugin>& plugin,
                                               std::string_view name) {
  if (auto op = op_at_hand(plugin, name)) return op;
  if (!others_) load_others();
  for (const auto& other : others_->plugins) {
    if (auto op = op_at_hand(other, name)) return op;
  }
  return nullptr;
}

// Through a gate, so that the crash of another is not put down to this one.
void OpFinder::load_others() {
  show_progress_();
  const loader::Manifest manifest = manifest_for(options_);
  const std::string cache_folder = cache_folder_for(options_);
  core::VerdictStore store(cache_folder, manifest.tuning_caches, core::Log());
  core::Gate gate(manifest, store, {.cache_folder = cache_folder, .cancelled = [this] {
                                      show_progress_();
                                      return false;
                                    }});
  others_ = loader::load_plugins(manifest, {.files = options_.extra_files,
                                            .folders = loader::read_environment().plugin_path,
                                            .cache_folder = cache_folder,
                                            .gate = &gate});
}

}  // namespace aicf::harness
