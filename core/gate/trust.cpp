#include "core/gate/trust.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <system_error>

#include "core/gate/build.hpp"
#include "loader/file_state.hpp"

namespace aicf::core {
namespace {

using namespace std::chrono_literals;

/// How soon a bar from another process takes effect on plans that are cached.
constexpr auto kWatchInterval = 200ms;
/// A verifier holds a context on its GPU, and takes about a second to start.
constexpr auto kVerifierIdleTime = 30s;
/// Starting a child for each new problem would stall a program on a machine that has no room.
constexpr auto kRetryTime = 60s;

std::string build_name(const loader::Plugin& plugin) {
  return fmt::format("{:x} {} {}", plugin.content_hash(), plugin.name(), plugin.options_json());
}

Trust::Objection objection_of(const GateVerdict& verdict) {
  if (verdict.is_bar()) return {"is barred: " + verdict.reason, true};
  return {fmt::format("could not be proven right: {} (gate = \"load\" in the manifest lets it "
                      "serve unproven)",
                      verdict.reason),
          false};
}

}  // namespace

Trust::Trust(Settings settings)
    : settings_(std::move(settings)),
      store_(settings_.cache_folder, {}, settings_.log),
      ticker_(kWatchInterval) {}

loader::GateLevel Trust::level_under(const loader::Manifest& manifest) const {
  return settings_.level.value_or(manifest.gate.value_or(loader::GateLevel::kCheck));
}

Gate Trust::gate(const loader::Manifest& manifest, Gate::Eagerness eagerness) {
  return {manifest,
          store_,
          {.level = level_under(manifest),
           .eagerness = eagerness,
           .cache_folder = settings_.cache_folder,
           .plugin_files = settings_.plugin_files,
           .log = settings_.log,
           .cancelled = [this] { return is_cancelled(); }}};
}

// A reload checks at once, since the old build is to go on serving if the new one fails.
Gate Trust::gate_for_load(const loader::Manifest& manifest, bool is_reload) {
  using enum Gate::Eagerness;
  store_.reread(manifest.tuning_caches);
  if (level_under(manifest) != loader::GateLevel::kCheck) return gate(manifest, kNone);
  if (settings_.level || manifest.gate) return gate(manifest, kAllDevices);
  return gate(manifest, is_reload ? kDevicesInUse : kNone);
}

Trust::Record& Trust::record_of(const LoadedVariant& variant, const Device& device) {
  const std::string name = fmt::format("{} {} {} {}", build_name(variant.plugin()), variant.id(),
                                       variant.descriptor().fingerprint, device.model());
  std::unique_lock lock(mutex_);
  if (const auto found = records_.find(name); found != records_.end()) return found->second;
  lock.unlock();
  const loader::Plugin& plugin = variant.plugin();
  const auto loaded = std::ranges::find(plugin.variants(), variant.id(), &loader::VariantCopy::id);
  GateVerdict key = key_of(plugin, *loaded, device, store_);
  lock.lock();
  const auto [place, is_new] = records_.try_emplace(name);
  if (is_new) place->second.key = std::move(key);
  return place->second;
}

std::optional<Trust::Objection> Trust::bar_on(const loader::Manifest& manifest,
                                              const LoadedVariant& variant, const Device& device) {
  if (store_.failures_of(variant.id()).empty()) return std::nullopt;
  const auto bar = remembered_bar(record_of(variant, device).key, manifest.gate_timeout, store_);
  return bar ? std::optional(objection_of(*bar)) : std::nullopt;
}

void Trust::bar(const LoadedVariant& variant, const Problem& problem, const std::string& reason) {
  const GateVerdict& key = record_of(variant, problem.device()).key;
  const GateVerdict verdict = decided(key, {.fingerprint = key.fingerprint,
                                            .sources = op_sources(problem.op(), variant.plugin()),
                                            .outcome = GateVerdict::Outcome::kFailed,
                                            .reason = reason});
  if (!remembered_bar(key, HUGE_VAL, store_)) store_.remember({&verdict, 1});
  take_up_new_bars();
}

std::optional<Trust::Objection> Trust::examine(const loader::Manifest& manifest,
                                               const LoadedVariant& variant, const Problem& problem,
                                               uint32_t call_flags) {
  if (!is_foreign(variant.plugin())) return bar_on(manifest, variant, problem.device());
  keep_watch();
  take_up_new_bars();
  if (auto bar = bar_on(manifest, variant, problem.device())) return bar;
  if (level_under(manifest) != loader::GateLevel::kCheck) return std::nullopt;

  const GateVerdict verdict =
      prove(manifest, record_of(variant, problem.device()), variant, problem, call_flags);
  if (verdict.may_serve()) return std::nullopt;
  take_up_new_bars();
  return objection_of(verdict);
}

GateVerdict Trust::prove(const loader::Manifest& manifest, Record& record,
                         const LoadedVariant& variant, const Problem& problem,
                         uint32_t call_flags) {
  const std::scoped_lock turn(record.turn);
  if (auto bar = remembered_bar(record.key, manifest.gate_timeout, store_)) return *bar;
  const bool may_start_child = Clock::now() >= record.retry_at;
  if (!record.check) {
    if (!may_start_child) return {.reason = record.trouble};
    GateVerdict verdict =
        gate(manifest, Gate::Eagerness::kNone).check(record.key, variant, problem);
    if (verdict.outcome == GateVerdict::Outcome::kUndecided ||
        verdict.outcome == GateVerdict::Outcome::kError) {
      record.trouble = verdict.reason;
      record.retry_at = Clock::now() + kRetryTime;
    }
    if (!verdict.may_serve()) return verdict;
    if (verdict.outcome != GateVerdict::Outcome::kPassed) {
      settings_.log.warn(variant.id() + " serves unchecked: " + verdict.reason);
    }
    record.check = std::move(verdict);
  }
  if (record.check->outcome != GateVerdict::Outcome::kPassed) return *record.check;

  const Verification verification =
      verification_of(problem, call_flags, loader::hash_bytes(to_line(record.key)));
  if (is_verified(verification)) return *record.check;
  if (!may_start_child) return {.reason = record.trouble};
  return verify(manifest, record, variant, problem, call_flags, verification);
}

bool Trust::is_verified(const Verification& verification) {
  std::unique_lock lock(mutex_);
  if (!families_.contains(verification.family)) {
    lock.unlock();
    VerifiedFamily family;
    for (const Verification& known : store_.verifications_in(verification.family))
      family.add(known);
    lock.lock();
    families_.try_emplace(verification.family, std::move(family));
  }
  return families_[verification.family].covers(verification);
}

GateVerdict Trust::verify(const loader::Manifest& manifest, Record& record,
                          const LoadedVariant& variant, const Problem& problem, uint32_t call_flags,
                          Verification verification) {
  const loader::Plugin& plugin = variant.plugin();
  const std::string name = build_name(plugin) + problem.device().name();
  std::unique_lock lock(mutex_);
  Verifier& verifier = verifiers_[name];
  lock.unlock();

  const std::scoped_lock turn(verifier.turn);
  settings_.log(AICF_LOG_INFO, "gate: verifying " + variant.id() + " on " + problem.describe());
  GateRequest request = gate(manifest, Gate::Eagerness::kNone)
                            .request_for(GateTask::kVerify, plugin, problem.device());
  request.variants = {variant.id()};
  request.fingerprint = record.key.fingerprint;
  request.problem = sample_of(problem);
  request.call_flags = call_flags;
  const auto cancelled = [this] { return is_cancelled(); };
  const auto ask = [&] {
    const Clock::time_point begun = Clock::now();
    GateVerdict found = verify_in_worker(verifier.worker, request,
                                         problem.time_limit(manifest.gate_timeout), cancelled);
    verification.microseconds = (Clock::now() - begun) / 1us;
    return found;
  };

  // A child that is running may have read older sources, or be about to die of Ctrl-C.
  GateVerdict verdict = verifier.worker.is_running() ? ask() : GateVerdict{};
  if (verdict.outcome == GateVerdict::Outcome::kRefused ||
      (verdict.outcome == GateVerdict::Outcome::kUndecided && !verifier.worker.is_running())) {
    verdict = start_verifier(verifier.worker, request, cancelled);
    if (verdict.outcome != GateVerdict::Outcome::kPassed) {
      record.trouble = verdict.reason;
      record.retry_at = Clock::now() + kRetryTime;
      return verdict;
    }
    verdict = ask();
  }
  // In live mode sources get edited, after which no new child could build what is serving.
  const bool is_irreplaceable = settings_.live && !plugin.watched_files().empty();
  verifier.needed_until =
      is_irreplaceable ? Clock::time_point::max() : Clock::now() + kVerifierIdleTime;

  verdict.sources = op_sources(problem.op(), plugin);
  verdict = decided(record.key, verdict);
  confirm_failure(verdict, request, cancelled);
  if (verdict.is_bar()) {
    verdict.reason += fmt::format(", in {} {}", problem.op().name(), request.problem);
    store_.remember({&verdict, 1});
  } else if (verdict.may_serve()) {
    store_.remember(verification);
    lock.lock();
    families_[verification.family].add(verification);
  }
  return verdict;
}

void Trust::keep_watch() try {
  ticker_.start([this] {
    take_up_new_bars();
    stop_idle_verifiers();
  });
} catch (const std::system_error& error) {
  settings_.log.warn(std::string("this process cannot watch for new verdicts: ") + error.what());
}

void Trust::resume_after_fork() {
  if (ticker_.was_started()) keep_watch();
}

void Trust::take_up_new_bars() {
  const uint64_t digest = store_.refresh();
  if (bars_digest_.exchange(digest) != digest) settings_.on_new_bars();
}

void Trust::stop_idle_verifiers() {
  std::vector<Verifier*> idle;
  {
    const std::scoped_lock lock(mutex_);
    for (auto& [name, verifier] : verifiers_) {
      if (verifier.needed_until.load() < Clock::now()) idle.push_back(&verifier);
    }
  }
  for (Verifier* verifier : idle) {
    const std::unique_lock turn(verifier->turn, std::try_to_lock);
    if (turn) verifier->worker.stop();
  }
}

}  // namespace aicf::core
