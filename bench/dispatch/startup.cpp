// What the gate adds to making a context, once its verdicts are remembered.
#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <future>
#include <random>

#include "core/api/context.hpp"
#include "measure.hpp"
#include "platform/file.hpp"

namespace aicf::bench {
namespace {

namespace fs = std::filesystem;
using base::to_utf8;
using loader::GateLevel;

/// A temporary folder of plugins that differ in their names alone.
class Site {
 public:
  Site(size_t count, size_t padding)
      : count_(count),
        folder_(fs::temp_directory_path() / fmt::format("aicf-bench-{}", std::random_device()())) {
    std::string bytes =
        platform::read_file(to_utf8(build_folder() / "bench/startup_plugin.so"), 1 << 30);
    bytes.append(padding, '\0');
    size_ = bytes.size();
    const size_t place = bytes.find("startup_000");
    create_directory(folder_);
    permissions(folder_, fs::perms::owner_all);
    for (size_t index = 0; index < count; ++index) {
      const std::string name = name_of(index);
      const fs::path file = folder_ / (name + ".so");
      platform::write_file(to_utf8(file), bytes.replace(place, name.size(), name));
      permissions(file, fs::perms::owner_all);
      last_write_time(file, last_write_time(file) - std::chrono::minutes(1));  // not just built
    }
  }
  Site(const Site&) = delete;
  Site& operator=(const Site&) = delete;
  ~Site() {
    std::error_code ignored;
    remove_all(folder_, ignored);
  }

  /// One context would examine them one after another.
  void examine_on_all_cores() const {
    std::vector<std::future<void>> workers(std::max(1U, std::thread::hardware_concurrency()));
    for (size_t worker = 0; worker < workers.size(); ++worker) {
      core::ContextOptions share = options(true, GateLevel::kLoad);
      share.parsed_manifest->search_paths.clear();
      for (size_t index = worker; index < count_; index += workers.size()) {
        share.plugin_files.push_back(to_utf8(folder_ / name_of(index)));
      }
      workers[worker] = std::async(std::launch::async, [share] { core::Context{share}; });
    }
    for (std::future<void>& worker : workers) worker.get();
  }

  /// The contexts are destroyed outside the timed stretch.
  void compare_levels(bool live) const {
    std::optional<core::Context> context;
    const auto start = [&](std::optional<GateLevel> level) {
      context.reset();
      context.emplace(options(live, level));
      if (context->registry()->variants().size() != 4 * count_) {
        throw std::runtime_error("not all plugins were admitted");
      }
    };
    compare(fmt::format("{} plugins of {} KiB{}", count_, size_ >> 10, live ? ", live" : ""),
            {looping("gate off", [&] { start(GateLevel::kOff); }),
             looping("verdicts remembered", [&] { start({}); })},
            {.count = 9, .repeats = 1, .settle = [&] { context.reset(); }});
  }

 private:
  static std::string name_of(size_t index) { return fmt::format("startup_{:03}", index); }

  [[nodiscard]] core::ContextOptions options(bool live, std::optional<GateLevel> level) const {
    return {.cache_folder = to_utf8(folder_ / "cache"),
            .ignore_environment = true,
            .live = live,
            .parsed_manifest = loader::Manifest{
                .search_paths = {to_utf8(folder_)}, .bundled = false, .gate = level}};
  }

  size_t count_;
  size_t size_ = 0;
  fs::path folder_;
};

}  // namespace

void measure_startup() {
  // The second size is that of a plugin which holds the CUDA runtime.
  for (const size_t padding : {0, 1 << 20}) {
    for (const size_t count : {10, 100}) {
      const Site site(count, padding);
      site.examine_on_all_cores();
      for (const bool live : {false, true}) site.compare_levels(live);
    }
  }
}

}  // namespace aicf::bench
