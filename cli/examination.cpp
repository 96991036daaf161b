#include "cli/examination.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <aicf/base/text.hpp>
#include <algorithm>
#include <fstream>
#include <mutex>

#include "cli/session.hpp"
#include "loader/locations.hpp"
#include "loader/nvidia_libraries.hpp"
#include "platform/file.hpp"
#include "platform/system.hpp"

namespace aicf::cli {
namespace {

using base::NvidiaLibrary;

template <class Function>
Function* nvidia_function(void* library, const char* name) {
  void* symbol = platform::find_symbol(library, name);
  if (symbol == nullptr) base::reject("its file has no function ", name, "; install it again");
  return reinterpret_cast<Function*>(symbol);
}

std::string nvidia_version(NvidiaLibrary library, const std::string& path) {
  void* handle = loader::open_nvidia_library(library, path);
  if (library == NvidiaLibrary::kNvrtc) {
    int major = 0;
    int minor = 0;
    nvidia_function<int(int*, int*)>(handle, "nvrtcVersion")(&major, &minor);
    return fmt::format("{}.{}", major, minor);
  }
  const size_t number = nvidia_function<size_t()>(
      handle, library == NvidiaLibrary::kCublas ? "cublasLtGetVersion" : "cudnnGetVersion")();
  return fmt::format("{}.{}.{}", number / 10000, number / 100 % 100, number % 100);
}

/// Throws unless a file can be made in the folder, and those that are there can be added to.
void require_usable_cache(const std::string& folder) {
  namespace fs = std::filesystem;
  std::error_code error;
  fs::create_directories(base::to_path(folder), error);
  if (error) base::reject("cannot make ", folder, ": ", error.message());
  const std::string probe = folder + "/.probe";
  platform::write_file(probe, "to see that there is room");
  fs::remove(base::to_path(probe), error);
  for (const fs::directory_entry& file : fs::directory_iterator(base::to_path(folder), error)) {
    if (file.is_regular_file(error) && !std::fstream(file.path(), std::ios::in | std::ios::out) &&
        file.exists(error)) {
      base::reject("cannot write ", base::to_utf8(file.path()));
    }
  }
}

/// The other warnings say what to do themselves.
const char* cure_for(std::string_view warning) {
  if (warning.starts_with("cannot look for plugins")) {
    return "; correct the manifest's `search_paths`, or AICF_PLUGIN_PATH";
  }
  return warning.starts_with("a shipped tuning cache") ? "; correct the manifest's `tuning_caches`"
                                                       : "";
}

/// Each step adds to the table, the JSON and the diagnoses. A step that fails stops no other.
class Examination {
 public:
  explicit Examination(const CommonOptions& common) {
    look_at_aicf();
    look_at_gpus(common.device);
    load(common);
    look_at_libraries();
    look_at_manifest(common);
    look_at_plugins();
    look_at_cache();
    take_warnings();
  }

  [[nodiscard]] Findings findings() const { return {table_, found_, diagnoses_}; }

 private:
  void diagnose(std::string_view subject, std::string message, bool is_fault = true) {
    diagnoses_.push_back({std::string(subject), std::move(message), is_fault});
  }

  void look_at_aicf() {
    const std::string prefix = loader::install_prefix();
    found_["version"] = aicf_version();
    found_["prefix"] = prefix;
    found_["built_with_cuda"] = cuda_major_ != 0 ? Json(cuda_major_) : Json();
    table_.add({"aicf", fmt::format("{} in {}, built {}", aicf_version(), prefix,
                                    cuda_major_ != 0 ? base::cat("with CUDA ", cuda_major_)
                                                     : "without CUDA")});
  }

  void look_at_gpus(const std::string& wanted_device) {
    const std::string absence = platform::cuda::unavailable_reason();
    found_["driver_cuda"] = absence.empty() ? Json(platform::cuda::version()) : Json();
    found_["gpus"] = Json::array();
    if (absence.empty()) table_.add({"driver", "for CUDA " + platform::cuda::version()});
    try {
      std::vector<std::string> old;
      for (int index = 0; index < core::Device::gpu_count(); ++index) {
        const core::Device& gpu = core::Device::of({AICF_DEVICE_CUDA, index});
        table_.add({"GPU", gpu.label() + ", " + gpu.model()});
        found_["gpus"].push_back({{"device", gpu.name()},
                                  {"model", gpu.model()},
                                  {"compute_capability", gpu.info().compute_capability}});
        if (gpu.info().compute_capability < 80) old.push_back(gpu.label());
      }
      if (!old.empty()) diagnose_old_gpus(old);
      if (wanted_device.starts_with("cuda")) core::Device::parse(wanted_device);
    } catch (const base::Error& error) {
      diagnose("GPU", error.what());
    }
    if (!has_gpu()) table_.add({"GPU", "none"});
    diagnose_driver(absence);
  }

  /// They are a problem only where there is no other.
  void diagnose_old_gpus(const std::vector<std::string>& old) {
    diagnose("GPU",
             "the bundled kernels need sm_80 or later, so they do not run on " +
                 base::join(old, ", ") + "; use a later GPU, or the CPU",
             std::ssize(old) == core::Device::gpu_count());
  }

  void diagnose_driver(const std::string& absence) {
    const int needed = std::max(cuda_major_, 12);
    if (platform::cuda::is_faulty()) {
      diagnose("driver", base::cat(absence, "; install a driver for CUDA ", needed,
                                   " or later, and restart the machine"));
    } else if (!absence.empty()) {
      const std::string cure = platform::open_cuda_driver() == nullptr
                                   ? base::cat("install one for CUDA ", needed, " or later")
                                   : "check CUDA_VISIBLE_DEVICES and nvidia-smi";
      diagnose("driver", absence + ", so only the CPU serves; to use a GPU, " + cure, false);
    } else if (cuda_major_ == 0) {
      diagnose("aicf",
               "it was built without CUDA, so it has no GPU kernels; install a wheel for "
               "CUDA, or build it where nvcc is on the PATH");
    } else if (std::string why = platform::cuda::why_too_old_for(cuda_major_); !why.empty()) {
      diagnose("aicf", std::move(why));
    }
  }

  [[nodiscard]] bool has_gpu() const { return !found_.at("gpus").empty(); }

  /// Returns why it failed, or "".
  std::string try_to_load(core::ContextOptions options) {
    warnings_.clear();
    options.log = [this](AicfLogLevel level, std::string_view text) {
      const std::scoped_lock lock(warnings_mutex_);
      if (level <= AICF_LOG_WARNING) warnings_.emplace_back(text);
    };
    try {
      context_.emplace(options);
      return {};
    } catch (const base::Error& error) {
      return error.what();
    }
  }

  /// Goes on without --plugin and then without the manifest, which also shows whose fault it was.
  void load(const CommonOptions& common) {
    const std::string with_files = try_to_load(context_options(common));
    if (context_) return;
    const std::string with_manifest =
        common.plugins.empty() ? with_files : try_to_load({.manifest = common.manifest});
    if (with_files != with_manifest) diagnose("--plugin", with_files + "; " + kPluginCure);
    if (context_) return;
    diagnose("manifest", with_manifest +
                             "; correct the file, or name another with AICF_MANIFEST. Until then, "
                             "aicf does not start");
    const std::string failure = try_to_load({.parsed_manifest = loader::Manifest{}});
    if (!context_) throw base::Error(AICF_ERROR, failure);
  }

  void look_at_libraries() {
    found_["libraries"] = Json::array();
    const auto registry = context_->registry();
    for (const auto& [library, user] : {std::pair{NvidiaLibrary::kCublas, "cublas"},
                                        {NvidiaLibrary::kCudnn, "cudnn"},
                                        {NvidiaLibrary::kNvrtc, "jit"}}) {
      const auto plugin =
          std::ranges::find(registry->plugins(), std::string_view(user), &loader::Plugin::name);
      if (cuda_major_ != 0 && plugin != registry->plugins().end()) look_at(library, **plugin);
    }
  }

  void look_at(NvidiaLibrary library, const loader::Plugin& user) {
    const std::string title(loader::title_of(library));
    std::string path;
    std::string version;
    std::string trouble = user.withdrawal();
    try {
      path = Json::parse(user.options_json()).value("nvrtc", "");
      path = path.empty() ? loader::find_nvidia_library(library, cuda_major_).path
                          : platform::absolute_path(path, context_->registry()->manifest().folder);
      version = nvidia_version(library, path);
      if (library == NvidiaLibrary::kNvrtc &&
          base::cuda_headers_beside(base::to_path(path)).empty()) {
        trouble = "needs CUDA's headers, which are not beside " + path + "; " +
                  loader::how_to_install(library, cuda_major_);
      }
    } catch (const base::Error& error) {
      trouble = error.what();
    }
    table_.add(
        {title, path.empty() ? "not found" : (version.empty() ? "" : version + " in ") + path});
    found_["libraries"].push_back(
        {{"name", title}, {"version", or_null(version)}, {"path", or_null(path)}});
    if (trouble.empty()) return;
    diagnose(user.name(), trouble, has_gpu());
    if (library != NvidiaLibrary::kNvrtc) lacking_.emplace_back(user.name());  // cubins still serve
  }

  void look_at_manifest(const CommonOptions& common) {
    std::string path = context_->registry()->manifest().path;
    if (path.empty()) path = common.manifest;
    if (path.empty()) path = loader::read_environment().manifest;
    found_["manifest"] = or_null(path);
    table_.add({"manifest", path.empty() ? "none" : path});
  }

  /// Whether any of its variants can run here, or it has none.
  bool look_at(const loader::Plugin& plugin, const core::Registry& registry) {
    bool has_variants = false;
    bool serves = false;
    for (const auto& variant : registry.variants()) {
      if (&variant->plugin() != &plugin) continue;
      has_variants = true;
      const std::string absence = variant->unavailable_reason();
      const std::string bar = bar_on(*variant, *context_);
      serves |= absence.empty() && bar.empty();
      if (!bar.empty() && variant->settings().enabled) {
        diagnose(plugin.name(), variant->id() + " " + bar + "; " + kBarCure);
      }
      // The user's plugin may have been built with a later CUDA than aicf.
      if (has_gpu() && !absence.empty() && !has_diagnosis(absence))
        diagnose(plugin.name(), absence);
    }
    for (const loader::QuarantinedVariant& variant : plugin.quarantined()) {
      has_variants = true;
      diagnose(plugin.name(), variant.reason + "; " + kBarCure);
    }
    return (serves || !has_variants) && std::ranges::count(lacking_, plugin.name()) == 0;
  }

  [[nodiscard]] bool has_diagnosis(const std::string& message) const {
    return std::ranges::count(diagnoses_, message, &Diagnosis::message) != 0;
  }

  void look_at_plugins() {
    const auto registry = context_->registry();
    std::vector<std::string> serving;
    std::vector<std::string> unavailable;
    std::vector<std::string> disabled;
    for (const auto& plugin : registry->plugins()) {
      (look_at(*plugin, *registry) ? serving : unavailable).emplace_back(plugin->name());
    }
    for (const loader::Skipped& file : registry->skipped()) {
      if (file.cause == loader::Skipped::Cause::kDisabled) {
        disabled.push_back(file.plugin);
      } else if (file.cause == loader::Skipped::Cause::kShadowed) {
        diagnose(file.path, file.reason + "; remove one of the two", false);
      } else {
        unavailable.push_back(file.plugin);
        const bool is_ours = platform::folder_of(file.path) == loader::bundled_plugin_folder();
        diagnose(file.path, file.reason + "; " +
                                (file.quarantined ? kBarCure
                                 : is_ours        ? kBundledCure
                                                  : kPluginCure));
      }
    }
    if (registry->plugins().empty() && registry->skipped().empty()) {
      diagnose("plugins",
               "there are none; check the manifest's `bundled`, `discover` and "
               "`search_paths`, or install aicf again");
    }
    found_["plugins"] = {
        {"serving", serving}, {"unavailable", unavailable}, {"disabled", disabled}};
    table_.add({"plugins", serving.empty() ? "none" : base::join(serving, ", ")});
    if (!unavailable.empty()) table_.add({"unavailable", base::join(unavailable, ", ")});
    if (!disabled.empty()) table_.add({"disabled", base::join(disabled, ", ")});
  }

  void look_at_cache() {
    const std::string& folder = context_->cache_folder();
    const size_t local = context_->tuning().entries(core::TuningSource::kLocal).size();
    const size_t shipped = context_->tuning().entries(core::TuningSource::kShipped).size();
    found_["cache"] = {{"path", or_null(folder)}, {"tuned", local}, {"shipped", shipped}};
    table_.add({"cache", (folder.empty() ? "none" : folder) + ", with " +
                             counted(local, "tuned problem") +
                             (shipped != 0 ? fmt::format(", and {} shipped", shipped) : "")});
    try {
      if (folder.empty()) base::reject("there is no home folder");
      require_usable_cache(folder);
    } catch (const base::Error& error) {
      diagnose("cache", base::cat(error.what(),
                                  ", so checks, tuning and compiling are repeated in "
                                  "every run; set AICF_CACHE_DIR to a writable folder"));
    }
  }

  /// Whatever else a program would be warned of as it starts, such as a misspelt name.
  void take_warnings() {
    const std::scoped_lock lock(warnings_mutex_);
    for (const std::string& warning : warnings_) {
      const bool is_told = warning.starts_with("skipped ") ||
                           warning.starts_with("quarantined in ") ||
                           std::ranges::any_of(diagnoses_, [&](const Diagnosis& diagnosis) {
                             return warning.ends_with(diagnosis.message);
                           });
      if (!is_told) diagnose("settings", warning + cure_for(warning));
    }
  }

  static constexpr const char* kPluginCure =
      "repair or remove the file, or disable it in the manifest";
  static constexpr const char* kBundledCure =
      "repair that, install aicf again, or disable the plugin in the manifest";
  static constexpr const char* kBarCure =
      "`aicf check` tells more; fix and rebuild it, or run `aicf cache clear` to try it again";

  int cuda_major_ = loader::bundled_cuda_major();
  Table table_{"ll"};
  Json found_;
  std::vector<Diagnosis> diagnoses_;
  std::vector<std::string> lacking_;  // the plugins that can do nothing without their library
  std::mutex warnings_mutex_;
  std::vector<std::string> warnings_;
  std::optional<core::Context> context_;  // last, since it logs
};

}  // namespace

Findings examine(const CommonOptions& common) { return Examination(common).findings(); }

}  // namespace aicf::cli
