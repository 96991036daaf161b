#include "loader/plugin.hpp"

#include <algorithm>
#include <array>
#include <unordered_set>

#include "formats/decomposition.hpp"
#include "formats/error.hpp"
#include "loader/host_state.hpp"
#include "loader/locations.hpp"
#include "loader/nvidia_libraries.hpp"
#include "loader/source_file.hpp"
#include "loader/steps.hpp"
#include "ops/builtin.hpp"
#include "platform/file.hpp"

namespace aicf::loader {
namespace {

using formats::reject;

constexpr size_t kMessageSize = 1024;

/// Runs `body` for a plugin, which can do nothing about a failure and must not see an exception.
template <class Body>
void serve(Body&& body) noexcept {
  base::guarded(nullptr, 0, std::forward<Body>(body));
}

/// Runs `adopt`. If what it adopts needs a newer host, that is noted and is no failure.
template <class Adopt>
void unless_too_new(std::vector<std::string>& left_out, Adopt&& adopt) {
  try {
    adopt();
  } catch (const base::Error& error) {
    if (error.status() != AICF_NOT_IMPLEMENTED) throw;
    left_out.emplace_back(error.what());
  }
}

const base::NvidiaFile* serve_find(base::NvidiaLibrary library, int cuda_major, char* message,
                                   uint64_t size) {
  const base::NvidiaFile* file = nullptr;
  base::guarded(message, size, [&] { file = &find_nvidia_library(library, cuda_major); });
  return file;
}

void* serve_open(base::NvidiaLibrary library, const char* path, char* message, uint64_t size) {
  void* handle = nullptr;
  base::guarded(message, size, [&] { handle = open_nvidia_library(library, path); });
  return handle;
}

}  // namespace

void Plugin::Shutdown::operator()(const AicfInstance* instance) const noexcept {
  const auto shutdown = library->descriptor().shutdown;
  if (shutdown == nullptr) return;
  serve([&] {
    const HostState host = library->save_host_state();
    shutdown(instance);
  });
}

Plugin::Plugin(std::shared_ptr<const Library> library, HostSettings settings)
    : library_(std::move(library)),
      settings_(std::move(settings)),
      instance_(nullptr, Shutdown{library_.get()}) {
  if (settings_.plugin_folder.empty() && !library_->is_linked_in()) {
    settings_.plugin_folder = platform::folder_of(path());
  }
  if (!settings_.cache_folder.empty()) {
    cache_folder_ =
        platform::absolute_path(fmt::format("plugins/{}", name()), settings_.cache_folder);
  }
  host_ = {.struct_size = AICF_HOST_SIZE,
           .abi_major = AICF_ABI_MAJOR,
           .abi_minor = AICF_ABI_MINOR,
           .options_json = settings_.options_json.c_str(),
           .manifest_dir = settings_.manifest_folder.c_str(),
           .plugin_dir = settings_.plugin_folder.c_str(),
           .cache_dir = cache_folder_.c_str(),
           .self = this,
           .log = log,
           .watch_file = watch_file,
           .get_extension = get_extension};
  if (library_->is_source()) {
    reader_folder_ = bundled_plugin_folder();
    source_ = {path().c_str(), reader_folder_.c_str(), &is_sweeping()};
  }
  start();
  adopt_descriptors();
}

void Plugin::log(void* self, AicfLogLevel level, const char* text) {
  const auto& plugin = *static_cast<const Plugin*>(self);
  if (text == nullptr || !plugin.settings_.log) return;
  serve([&] { plugin.settings_.log(level, fmt::format("{}: {}", plugin.name(), text)); });
}

void Plugin::watch_file(void* self, const char* path) {
  auto& plugin = *static_cast<Plugin*>(self);
  serve([&] {
    const std::scoped_lock lock(plugin.start_mutex_);
    if (path == nullptr || !plugin.starting_) return;
    std::string file = platform::absolute_path(path, plugin.settings_.manifest_folder);
    if (std::ranges::find(plugin.watched_files_, file) != plugin.watched_files_.end()) return;
    plugin.watched_hashes_.push_back(hash_contents(file));
    if (plugin.settings_.on_watch) plugin.settings_.on_watch(file, plugin.watched_hashes_.back());
    plugin.watched_files_.push_back(std::move(file));
  });
}

void Plugin::withdraw(void* self, const char* reason) {
  serve([&] { static_cast<Plugin*>(self)->withdrawal_ = reason; });
}

bool Plugin::watched_files_changed() const {
  return !std::ranges::equal(watched_files_, watched_hashes_, {}, hash_contents);
}

void Plugin::quarantine(QuarantinedVariant variant) {
  if (std::erase_if(variants_, [&](const VariantCopy& other) { return other.id == variant.id; }) !=
      0) {
    quarantined_.push_back(std::move(variant));
  }
}

const void* Plugin::get_extension(void* self, const char* name) {
  const std::string_view wanted = name != nullptr ? name : "";
  const auto& plugin = *static_cast<const Plugin*>(self);
  if (wanted == kOwnExtension) return plugin.settings_.own_extension.get();
  if (wanted == base::kSourceFileExtension && plugin.library_->is_source()) return &plugin.source_;
  static constexpr base::NvidiaServices kNvidia{serve_find, serve_open, withdraw};
  if (wanted == base::kNvidiaExtension) return &kNvidia;
  if (wanted != AICF_EXTENSION_OPS) return nullptr;
  static const AicfBuiltinOps table{AICF_BUILTIN_OPS_SIZE,
                                    static_cast<uint32_t>(ops::builtin_ops().size()),
                                    ops::builtin_ops().data()};
  return &table;
}

const base::ScriptServices* Plugin::script() const {
  if (!library_->is_source()) return nullptr;
  return static_cast<const base::ScriptServices*>(
      library_->descriptor().get_extension(instance_.get(), base::kScriptExtension));
}

void Plugin::start() {
  std::array<char, kMessageSize + 1> message{};  // its last byte stays zero whatever `init` does
  const AicfInstance* instance = nullptr;
  Status status = AICF_OK;
  // The ABI forbids exceptions. One that comes anyway must end before its library is unloaded.
  const Status thrown = base::guarded(message.data(), kMessageSize, [&] {
    const HostState host = library_->save_host_state();
    status = library_->descriptor().init(&host_, &instance, message.data(), kMessageSize);
    instance_.reset(status == AICF_OK ? instance : nullptr);
  });
  if (thrown != AICF_OK) reject("its `init` threw an exception: {}", message.data());
  if (status != AICF_OK && library_->is_source()) reject("{}", message.data());
  if (status != AICF_OK) {
    reject("its `init` failed: {}", message[0] != '\0' ? message.data() : "it gave no reason");
  }
  const std::scoped_lock lock(start_mutex_);
  starting_ = false;
}

void Plugin::adopt_descriptors() {
  const AicfInstance instance = copy_instance(instance_.get());
  for (const AicfKernelVariant* variant : std::span(instance.variants, instance.num_variants)) {
    unless_too_new(left_out_, [&] {
      const VariantCopy first = variants_.emplace_back(variant, name());
      for (uint32_t tactic = 1; tactic < first.descriptor.num_tactics; ++tactic) {
        variants_.emplace_back(first).id += fmt::format("#{}", tactic);
        variants_.back().tactic = tactic;
      }
    });
  }
  for (const AicfOpDesc* op : std::span(instance.ops, instance.num_ops)) {
    unless_too_new(left_out_, [&] { ops_.emplace_back(op); });
  }

  std::unordered_set<std::string_view> names;
  for (const VariantCopy& variant : variants_) {
    if (!names.insert(variant.id).second) reject("it has two variants with the id {}", variant.id);
  }
  for (const OpCopy& op : ops_) {
    const char* op_name = op.descriptor().name;
    if (!names.insert(op_name).second) reject("it defines the op {} twice", op_name);
  }
  for (const OpCopy& op : ops_) {
    if (op.descriptor().decomposition == nullptr) continue;
    formats::within(fmt::format("op {}", op.descriptor().name),
                    [&] { formats::decomposition_of(op.descriptor(), ops_for_steps(this)); });
  }
}

}  // namespace aicf::loader
