#include "harness/watch/judge.hpp"

#include <algorithm>
#include <utility>

#include "core/gate/build.hpp"
#include "loader/locations.hpp"
#include "platform/file.hpp"

namespace aicf::harness {
namespace {

std::string_view fingerprint_of(const core::LoadedVariant& variant) {
  const char* fingerprint = variant.descriptor().fingerprint;
  return fingerprint != nullptr ? fingerprint : "";
}

/// A new instance of an unchanged library says by its fingerprints which variants are new.
bool is_same_build(const core::LoadedVariant& a, const core::LoadedVariant& b) {
  return &a.plugin() == &b.plugin() ||
         (!fingerprint_of(a).empty() && fingerprint_of(a) == fingerprint_of(b) &&
          a.plugin().content_hash() == b.plugin().content_hash() &&
          a.plugin().options_json() == b.plugin().options_json());
}

bool holds(const Change& change, const std::string& id) {
  return std::ranges::any_of(change.variants, [&](auto& variant) { return variant->id() == id; });
}

void enter(std::vector<Runner>& runners, const Variants& variants, const core::Problem& problem,
           Side side) {
  for (const auto& variant : variants) {
    if (problem.op().name() != variant->descriptor().op) continue;
    if (const core::Fit fit = variant->fit(problem)) {
      runners.push_back({variant.get(), &problem, fit.priority, {.side = side}});
    }
  }
}

std::optional<core::Problem> largest_sample(const core::Registry& registry,
                                            const core::LoadedVariant& variant,
                                            const core::Device& device) {
  const KernelVariant& own = variant.descriptor();
  const AicfOpDesc& op = registry.op(own.op)->descriptor();
  std::optional<core::Problem> largest;
  for (const std::span samples :
       {std::span(own.samples, own.num_samples), std::span(op.samples, op.num_samples)}) {
    for (const char* sample : samples) {
      core::Problem problem = registry.problem(formats::parse_sample(own.op, sample), device);
      if (variant.fit(problem) && (!largest || problem.bytes() > largest->bytes())) {
        largest.emplace(std::move(problem));
      }
    }
  }
  return largest;
}

}  // namespace

bool is_bundled(const std::string& library) {
  return platform::folder_of(library) == platform::absolute_path(loader::bundled_plugin_folder());
}

void Judge::trust_bundled(const core::Registry& registry) {
  for (const auto& variant : registry.variants()) {
    const loader::Plugin& plugin = variant->plugin();
    if (is_bundled(plugin.path()) && plugin.watched_files().empty()) {
      judged_[variant->id()] = last_good_[variant->id()] = variant;
    }
  }
}

std::vector<Change> Judge::changes(const core::Registry& registry) {
  std::erase_if(judged_,
                [&](auto& entry) { return registry.find_variant(entry.first) == nullptr; });
  std::vector<Change> changes;
  for (const auto& plugin : registry.plugins()) {
    Change change{plugin, {}};
    for (const auto& variant : registry.variants()) {
      if (&variant->plugin() != plugin.get() || !variant->settings().enabled) continue;
      // An edited reference may give another verdict.
      if (const auto op = registry.find_op(variant->descriptor().op)) {
        const std::vector<core::GateSource> sources = core::op_sources(*op, *plugin);
        if (std::exchange(op_sources_[variant->id()], sources) != sources)
          judged_.erase(variant->id());
      }
      const auto judged = judged_.find(variant->id());
      if (judged == judged_.end() || !is_same_build(*judged->second, *variant)) {
        change.variants.push_back(variant);
      }
    }
    if (!change.variants.empty()) changes.push_back(std::move(change));
  }
  return changes;
}

Change Judge::record(const Change& change, const CheckReport& report) {
  for (const auto& variant : change.variants) {
    judged_[variant->id()] = variant;
    unproven_.insert(variant->id());
  }
  for (const PluginReport& plugin : report.plugins) {
    for (const VariantReport& variant : plugin.variants) {
      if (plugin.findings.empty() && variant.verdict() == Verdict::passed)
        unproven_.erase(variant.id);
    }
  }
  return proven_part(change);
}

Change Judge::proven_part(Change change) const {
  std::erase_if(change.variants, [&](auto& variant) { return unproven_.contains(variant->id()); });
  return change;
}

Change Judge::postpone(const Change& change) {
  Change none = record(change, {});
  for (const auto& variant : change.variants) judged_.erase(variant->id());
  return none;
}

// A variant that is gone was most likely renamed, as when the value of a constant is in its id.
Variants Judge::replaced_by(const core::Registry& registry, const Change& passed) const {
  Variants replaced;
  for (const auto& [id, variant] : last_good_) {
    const bool is_gone =
        variant->plugin().name() == passed.plugin->name() && registry.find_variant(id) == nullptr;
    if (is_gone || holds(passed, id)) replaced.push_back(variant);
  }
  return replaced;
}

std::optional<Challenge> Judge::race(const core::Context& context, const Change& passed,
                                     const core::Problem& problem, const TimerOptions& timer) {
  std::vector<Runner> runners;
  enter(runners, passed.variants, problem, Side::contenders);
  if (runners.empty() || problem.is_empty()) return std::nullopt;
  std::vector<Runner> with_last = runners;

  const auto registry = context.registry();
  for (Runner other : runners_for(*registry, problem)) {
    const std::string& id = other.variant->id();
    other.competitor.side = Side::baseline;
    if (!holds(passed, id) && !unproven_.contains(id) && other.variant->is_precise()) {
      runners.push_back(other);
    }
  }
  Challenge challenge{bench_runners(context, problem, runners, timer), std::nullopt};
  for (const VariantResult& variant : challenge.against_others.variants) {
    if (variant.side == Side::contenders && is_failure(variant.standing.outcome)) {
      unproven_.insert(variant.id);
    }
  }

  const size_t contenders = with_last.size();
  enter(with_last, replaced_by(*registry, passed), problem, Side::baseline);
  if (with_last.size() > contenders && challenge.against_others.best() != nullptr) {
    TimerOptions here = timer;
    here.child = nullptr;  // no other process can build from sources that were since edited
    challenge.against_last = bench_runners(context, problem, with_last, here);
  }
  return challenge;
}

void Judge::accept(const core::Registry& registry, const Change& change) {
  const Change passed = proven_part(change);
  if (passed.variants.empty()) return;
  for (const auto& variant : replaced_by(registry, passed)) last_good_.erase(variant->id());
  for (const auto& variant : passed.variants) last_good_[variant->id()] = variant;
}

std::vector<core::Problem> sample_problems(const core::Registry& registry, const Change& change,
                                           const core::Device& device) {
  std::vector<core::Problem> problems;
  std::set<std::string> texts;
  for (const auto& variant : change.variants) {
    std::optional<core::Problem> problem = largest_sample(registry, *variant, device);
    if (problem && texts.insert(to_string(problem->spec())).second) {
      problems.push_back(std::move(*problem));
    }
  }
  return problems;
}

}  // namespace aicf::harness
