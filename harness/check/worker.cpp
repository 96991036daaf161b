// The worker's side: the only code of the checker that has a plugin in its process.
#include <aicf/base/error.hpp>
#include <chrono>
#include <cstdlib>
#include <thread>

#include "core/gate/build.hpp"
#include "core/model/log.hpp"
#include "harness/check/limits.hpp"
#include "harness/check/op_finder.hpp"
#include "harness/check/stress.hpp"
#include "harness/check/sweep.hpp"
#include "harness/check/targets.hpp"
#include "harness/check/trial.hpp"
#include "harness/data/validator.hpp"
#include "platform/cuda/driver.hpp"
#include "platform/system.hpp"

namespace aicf::harness {
namespace {

constexpr int kDescribedGpu = 90;

using PluginPointer = std::shared_ptr<const loader::Plugin>;

struct Uncheckable : base::Error {
  Uncheckable(Obstacle cause, const std::string& reason)
      : base::Error(AICF_NOT_IMPLEMENTED, reason), obstacle(cause) {}
  Obstacle obstacle;
};

/// Whether there are no more than `count`, after a moment for those that are ending.
bool threads_return_to(int count) {
  for (int tries = 0; tries < 50 && platform::running_threads() > count; ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return platform::running_threads() <= count;
}

class Worker {
 public:
  Worker(Job job, core::WorkerChannel& parent) : parent_(&parent), job_(std::move(job)) {}

  void run() {
    try {
      switch (job_.task) {
        case Task::list: list(); break;
        case Task::lifecycle: check_lifecycle(); break;
        case Task::check: check_variants(); break;
        case Task::shrink: shrink_crash(); break;
        case Task::cold: start_cold(); break;
        case Task::count: begin_vast_case(); break;
      }
    } catch (const GpuFault& fault) {
      parent_->die_of_gpu_fault(fault.what());
    } catch (const base::Error& error) {
      report(
          error_finding(job_.task == Task::list ? Rule::load : Rule::init,
                        std::string(job_.task == Task::list ? "" : circumstance_) + error.what()));
    } catch (const std::bad_alloc&) {
      report({.rule = Rule::crash,
              .message = "the checker ran out of memory",
              .cause = Cause::machine});
    }
    begin("unloading");
    ops_.unload_others();
  }

 private:
  void send(std::string_view topic, const std::string& text) const {
    parent_->send(topic, core::fields_of({text}));
  }
  void begin(const char* doing) const {
    announce(*parent_, {.doing = doing, .is_of_plugin = true});
  }
  void report(const Finding& finding) const {
    send(topic::plugin, encode(PluginReport{.findings = {finding}}));
  }

  [[nodiscard]] loader::HostSettings settings_for(std::string_view name) const {
    if (job_.options.for_gate) return *job_.options.for_gate;
    const loader::Manifest manifest = manifest_for(job_.options);
    const loader::PluginEntry* entry = entry_for(manifest, job_.path, name);
    return {.options_json = entry != nullptr ? entry->options_json : "{}",
            .manifest_folder = manifest.folder,
            .cache_folder = cache_folder_for(job_.options)};
  }

  [[nodiscard]] PluginPointer start() const {
    begin("loading");
    const auto library = loader::Library::open(job_.path);
    loader::HostSettings settings = settings_for(library->descriptor().name);
    settings.log = [this, is_source = library->is_source()](AicfLogLevel level,
                                                            std::string_view text) {
      if (is_source) parent_->show_life();  // it logs while Python starts or compiles
      if (core::Log().wants(level)) core::Log()(level, text);
    };
    begin("init");
    return std::make_shared<const loader::Plugin>(library, std::move(settings));
  }

  /// The instance that remains when another has come and gone beside it.
  [[nodiscard]] PluginPointer start_as_survivor() const {
    PluginPointer first = start();
    if (first->library()->is_source()) return first;
    PluginPointer second = start();
    begin("shutdown");
    first.reset();
    return second;
  }

  void stop(PluginPointer& plugin) {
    const std::string path = plugin->path();
    begin("shutdown");
    ops_.unload_others();
    plugin.reset();
    if (!platform::is_loaded(path)) return;
    report({.rule = Rule::unload,
            .message = "the library stays in memory after shutdown, so it cannot be replaced",
            .notes = {"the usual causes are a thread_local with a destructor, and STB_GNU_UNIQUE "
                      "symbols, which the version script of aicf_add_plugin() hides"}});
  }

  [[nodiscard]] const core::Device& gpu() const {
    const std::string& name = job_.options.device;
    if (name == "cpu")
      throw base::Error(AICF_NOT_IMPLEMENTED, "it needs a GPU, and --device is cpu");
    if (const std::string reason = platform::cuda::unavailable_reason(); !reason.empty()) {
      throw base::Error(AICF_NOT_IMPLEMENTED, "it needs a GPU: " + reason);
    }
    return core::Device::parse(gpu_for(job_.options));
  }

  /// Throws if the variant cannot be checked here. Without `on_gpu`, a GPU is only described.
  Subject subject_of(const PluginPointer& plugin, const loader::VariantCopy& loaded, bool on_gpu) {
    const KernelVariant& variant = loaded.descriptor;
    const std::shared_ptr<const core::Op> op = ops_.find(plugin, variant.op);
    const std::string its_op = std::string("its op ") + variant.op;
    if (!op) throw Uncheckable(Obstacle::no_op, "no plugin defines " + its_op);
    if (!formats::has_reference(op->descriptor())) {
      throw Uncheckable(Obstacle::no_reference, its_op + " has no reference");
    }
    const core::Device& device = variant.device_kind == AICF_DEVICE_CPU ? core::Device::cpu()
                                 : on_gpu ? gpu()
                                          : core::Device::described(kDescribedGpu);
    const auto checked = std::make_shared<core::LoadedVariant>(plugin, loaded);
    if (const std::string reason = on_gpu ? checked->unavailable_reason() : ""; !reason.empty()) {
      throw base::Error(AICF_NOT_IMPLEMENTED, reason);
    }
    return {checked, op, device, [this](const Step& step) { announce(*parent_, step); }};
  }

  Subject subject_named(const PluginPointer& plugin, const std::string& id) {
    const auto loaded = std::ranges::find(plugin->variants(), id, &loader::VariantCopy::id);
    if (loaded == plugin->variants().end()) {
      throw base::Error(AICF_NOT_IMPLEMENTED, "a second instance of the plugin lacks it");
    }
    return subject_of(plugin, *loaded, true);
  }

  void list() const {
    const PluginPointer plugin = start();
    PluginReport listing{.name = std::string(plugin->name()),
                         .unchecked = {plugin->left_out().begin(), plugin->left_out().end()}};
    core::VerdictStore store(cache_folder_for(job_.options), {}, core::Log());
    for (const loader::VariantCopy& variant : plugin->variants()) {
      const core::GateVerdict key = core::key_of(*plugin, variant, core::Device::cpu(), store);
      listing.variants.push_back({.id = variant.id,
                                  .op = variant.descriptor.op,
                                  .on_gpu = variant.descriptor.device_kind == AICF_DEVICE_CUDA,
                                  .fingerprint = variant.descriptor.fingerprint,
                                  .gate_key = to_line(key)});
    }
    send(topic::plugin, encode(listing));
    begin("shutdown");
  }

  void ask_about_samples(const PluginPointer& plugin, const loader::VariantCopy& variant) {
    try {
      Subject subject = subject_of(plugin, variant, false);
      const AicfOpDesc& op = subject.op().descriptor();
      // A first CUDA call opens the driver, and may close it again on finding no GPU.
      const uint64_t libraries = platform::libraries_ever_loaded();
      for (const char* sample : std::span(op.samples, op.num_samples)) {
        subject.fit(subject.parse(sample));
      }
      if (platform::libraries_ever_loaded() != libraries) {
        report(
            {Rule::supported, "supported of " + variant.id +
                                  " calls CUDA or loads another library, though it must be pure"});
      }
    } catch (const base::Error&) {
      return;  // the variant's own check says why it cannot be asked
    }
  }

  void check_lifecycle() {
    const int threads = platform::running_threads();
    circumstance_ = "with no GPU in sight, ";
    PluginPointer plugin = start();
    for (const loader::VariantCopy& variant : plugin->variants()) {
      if (variant.descriptor.device_kind == AICF_DEVICE_CUDA) ask_about_samples(plugin, variant);
    }
    stop(plugin);
    if (!platform::is_loaded(platform::kCudaDriver) && !threads_return_to(threads)) {
      report({Rule::unload, "a thread that it started still runs after shutdown"});
    }
    circumstance_ = "after a shutdown, ";
    plugin = start();
    begin("shutdown");
  }

  void check_variants() {
    PluginPointer plugin = start_as_survivor();
    for (const std::string& id : job_.variants) {
      const auto begun = std::chrono::steady_clock::now();
      announce(*parent_, {"setting up"});
      VariantReport result;
      try {
        Subject subject = subject_named(plugin, id);
        result = sweep_variant(subject, job_.options, [this](const Finding& finding) {
          send(topic::finding, encode(finding));
        });
        result.op_sources = core::op_sources(subject.op(), *plugin);
        result.is_calibrated = script_of(subject.op()) != nullptr;
        result.fingerprint = subject.variant().descriptor().fingerprint;
      } catch (const Uncheckable& error) {
        result.unchecked_reason = error.what();
        result.obstacle = error.obstacle;
      } catch (const base::Error& error) {
        result.unchecked_reason = error.what();
      } catch (const std::bad_alloc&) {
        result.unchecked_reason = "the checker ran out of memory";
      }
      result.seconds =
          std::chrono::duration<double>(std::chrono::steady_clock::now() - begun).count();
      send(topic::variant, encode(result));
    }
    stop(plugin);
  }

  void shrink_crash() {
    Subject subject = subject_named(start_as_survivor(), job_.variants.at(0));
    try_simpler_cases(subject, job_.options);
  }

  void start_cold() {
    Subject subject = subject_named(start(), job_.variants.at(0));
    Lab lab(subject, job_.options.seed, false);
    const core::Problem problem = subject.parse(job_.options.problem);
    std::optional<Finding> finding =
        run_trial(lab, {problem}, [&] {
          return TrialResult{.finding = check_cold_start(lab, problem)};
        }).finding;
    if (!finding) return;
    finding->needs_whole_check = true;
    send(topic::finding, encode(*finding));
  }

  void begin_vast_case() {
    Subject subject = subject_named(start(), job_.variants.at(0));
    if (const auto finding = check_vast_case(subject, subject.parse(job_.options.problem))) {
      send(topic::finding, encode(*finding));
    }
    std::_Exit(EXIT_SUCCESS);
  }

  core::WorkerChannel* parent_;
  Job job_;
  OpFinder ops_{job_.options,
                [this] { announce(*parent_, {"loading the other plugins, for its op"}); }};
  const char* circumstance_ = "beside another instance, ";  // of a failure to start
};

}  // namespace

void serve_check(core::WorkerChannel& parent) {
  platform::keep_freed_memory();
  parent.answer_next([&](core::Fields job) { Worker(read_job(job), parent).run(); });
}

}  // namespace aicf::harness
