#include "core/context.hpp"

#include <algorithm>
#include <cstdlib>

#include "core/dispatch/dispatcher.hpp"
#include "formats/error.hpp"
#include "formats/file.hpp"
#include "loader/locations.hpp"

namespace aicf::core {
namespace {

std::string variable(const ContextOptions& options, const char* name) {
  const char* value = options.ignore_environment ? nullptr : std::getenv(name);
  return value != nullptr ? value : "";
}

std::string first_given(const std::string& a, const std::string& b) { return a.empty() ? b : a; }

loader::Manifest manifest_of(const ContextOptions& options,
                             const loader::Environment& environment) {
  if (options.parsed_manifest) return *options.parsed_manifest;
  const std::string path = first_given(options.manifest, environment.manifest);
  return path.empty() ? loader::read_default_manifest() : loader::read_manifest(path);
}

AicfDeterminism determinism_of(const ContextOptions& options, const loader::Manifest& manifest) {
  static_assert(static_cast<int>(loader::Determinism::kBatchInvariant) ==
                AICF_DETERMINISM_BATCH_INVARIANT);
  if (options.determinism < AICF_DETERMINISM_OFF ||
      options.determinism > AICF_DETERMINISM_BATCH_INVARIANT) {
    formats::reject("there is no level of determinism {}", options.determinism);
  }
  return std::max(options.determinism, static_cast<AicfDeterminism>(manifest.deterministic));
}

}  // namespace

Context::Context(const ContextOptions& options)
    : log_(Log(options.log).at_level(variable(options, "AICF_LOG"))) {
  const loader::Environment environment =
      options.ignore_environment ? loader::Environment{} : loader::read_environment();
  cache_folder_ = options.cache_folder.empty()
                      ? first_given(environment.cache_folder, loader::default_cache_folder())
                      : formats::absolute_path(options.cache_folder);

  loader::Manifest manifest = manifest_of(options, environment);
  policy_.determinism = determinism_of(options, manifest);
  if (options.workspace_limit != 0) {
    policy_.workspace_limit = std::min(options.workspace_limit, policy_.workspace_limit);
  }
  loader::LoadResult loaded = loader::load_plugins(manifest, {.files = options.plugin_files,
                                                              .folders = environment.plugin_path,
                                                              .linked_in = options.plugins,
                                                              .cache_folder = cache_folder_,
                                                              .log = log_});
  auto registry = std::make_shared<const Registry>(std::move(manifest), std::move(loaded), log_);

  tuning_ = std::make_unique<TuningCache>(
      cache_folder_, registry->manifest().tuning_caches, log_,
      [this](const std::string& class_key) { dispatcher_->reconsider(class_key); });
  policy_.tuning = tuning_.get();

  ContextOptions completed = options;
  completed.record_file = first_given(options.record_file, variable(options, "AICF_RECORD"));
  dispatcher_ = std::make_unique<Dispatcher>(std::move(registry), policy_, completed, log_);
}

Context::~Context() = default;

std::shared_ptr<const Registry> Context::registry() const { return dispatcher_->registry(); }

Selection Context::explain(const Problem& problem, std::string_view forced) const {
  return select(*registry(), problem, policy_, forced);
}

std::string_view Context::run(const AicfRequest& request) const {
  return dispatcher_->run(request);
}

}  // namespace aicf::core
