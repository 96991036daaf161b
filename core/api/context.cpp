#include "core/api/context.hpp"

#include <algorithm>

#include "core/api/borrowing.hpp"
#include "core/api/registry_source.hpp"
#include "core/api/watcher.hpp"
#include "core/dispatch/dispatcher.hpp"
#include "core/gate/trust.hpp"
#include "formats/error.hpp"
#include "loader/locations.hpp"
#include "platform/environment.hpp"
#include "platform/file.hpp"

namespace aicf::core {
namespace {

std::string variable(const ContextOptions& options, const char* name) {
  return options.ignore_environment ? "" : platform::environment_variable(name);
}

std::string first_given(const std::string& a, const std::string& b) { return a.empty() ? b : a; }

AicfDeterminism checked(AicfDeterminism level) {
  if (level < AICF_DETERMINISM_OFF || level > AICF_DETERMINISM_BATCH_INVARIANT) {
    formats::reject("there is no level of determinism {}", level);
  }
  return level;
}

void announce(const ReloadReport& report, const Registry& registry, const Log& log) {
  for (const auto& plugin : registry.plugins()) {
    const bool added = std::ranges::count(report.added, plugin->name()) != 0;
    if (!added && std::ranges::count(report.replaced, plugin->name()) == 0) continue;
    log(AICF_LOG_INFO, fmt::format("{} {} from {} (build {:016x})", added ? "loaded" : "reloaded",
                                   plugin->name(), plugin->path(), plugin->content_hash()));
  }
  for (const std::string& name : report.removed) log(AICF_LOG_INFO, "removed " + name);
}

}  // namespace

Context::Context(const ContextOptions& options)
    : log_(Log(options.log, options.log_level).at_level(variable(options, "AICF_LOG"))) {
  const loader::Environment environment =
      options.ignore_environment ? loader::Environment{} : loader::read_environment();
  cache_folder_ = options.cache_folder.empty()
                      ? first_given(environment.cache_folder, loader::default_cache_folder())
                      : platform::absolute_path(options.cache_folder);

  policy_.determinism = checked(options.determinism);
  if (options.workspace_limit != 0) {
    policy_.workspace_limit = std::min(options.workspace_limit, policy_.workspace_limit);
  }
  Trust::Settings trust{.cache_folder = cache_folder_,
                        .level = options.gate,
                        .live = options.live || options.watch,
                        .log = log_,
                        .on_new_bars = [this] { dispatcher_->drop_barred(); }};
  for (const std::string& file : options.plugin_files) {
    trust.plugin_files.push_back(platform::absolute_path(file));
  }
  trust_ = std::make_unique<Trust>(std::move(trust));
  policy_.trust = trust_.get();
  source_ = std::make_unique<RegistrySource>(options, environment, cache_folder_, policy_, log_);
  auto registry = source_->load(nullptr);

  tuning_ = std::make_unique<TuningCache>(
      cache_folder_, registry->manifest().tuning_caches, log_,
      [this](const std::string& class_key) { dispatcher_->reconsider(class_key); });
  policy_.tuning = tuning_.get();

  const DispatchOptions dispatch{first_given(options.record_file, variable(options, "AICF_RECORD")),
                                 options.allocator, options.plan_capacity, options.idle_time};
  dispatcher_ = std::make_unique<Dispatcher>(std::move(registry), policy_, dispatch, log_);
  dispatcher_->borrow_workspace_from(borrow_from_caller);
  dispatcher_->at_first_call_after_fork([this] { trust_->resume_after_fork(); });
  if (!options.watch) return;
  watcher_ = std::make_unique<Watcher>(*this);
  dispatcher_->at_first_call_after_fork([this] { watcher_->restart_after_fork(); });
}

Context::~Context() {
  trust_->close();
  watcher_ = nullptr;
  trust_ = nullptr;  // its thread drops plans
  dispatcher_ = nullptr;
  log_.close();  // plans and graphs may keep plugins, which may log
}

ReloadReport Context::reload() {
  const std::scoped_lock turn(reload_turn_);
  std::shared_ptr<const Registry> last = registry();
  std::shared_ptr<const Registry> next;
  try {
    using enum RegistrySource::Vanished;
    next = source_->load(last.get(), Watcher::is_this_thread() ? kKeep : kRemove);
  } catch (const std::exception& error) {
    log_(AICF_LOG_ERROR, fmt::format("nothing was reloaded: {}", error.what()));
    throw;
  }
  ReloadReport report = source_->compare(*last, *next);
  last = nullptr;
  tuning_->reread(next->manifest().tuning_caches);
  dispatcher_->publish(next);
  ++revision_;
  announce(report, *next, log_);
  return report;
}

std::vector<std::string> Context::watched_paths() const { return source_->paths(*registry()); }

CallCounts Context::counts_of(std::string_view variant_id) const {
  return dispatcher_->counters().of(variant_id);
}

std::shared_ptr<const Registry> Context::registry() const { return dispatcher_->registry(); }

Selection Context::explain(const Problem& problem, std::string_view forced) const {
  return select(*registry(), problem, policy_, forced);
}

loader::GateLevel Context::gate_level() const {
  return trust_->level_under(registry()->manifest());
}

std::string Context::objection_to(const LoadedVariant& variant, const Problem& problem) const {
  const auto objection = trust_->examine(registry()->manifest(), variant, problem, 0);
  return objection ? objection->reason : "";
}

std::string Context::bar_on(const LoadedVariant& variant, const Device& device) const {
  const auto bar = trust_->bar_on(registry()->manifest(), variant, device);
  return bar ? bar->reason : "";
}

void Context::bar(const LoadedVariant& variant, const Problem& problem,
                  const std::string& reason) const {
  trust_->bar(variant, problem, reason);
}

std::string_view Context::run(const AicfRequest& request) const {
  return dispatcher_->run(request);
}

}  // namespace aicf::core
