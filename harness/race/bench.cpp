#include "harness/race/bench.hpp"

#include <fmt/core.h>

#include <aicf/base/dtype.hpp>
#include <aicf/base/error.hpp>
#include <algorithm>
#include <tuple>

#include "core/select/decomposed.hpp"
#include "formats/names.hpp"
#include "harness/data/validator.hpp"
#include "harness/race/guarded_race.hpp"
#include "harness/race/reference_baseline.hpp"

namespace aicf::harness {
namespace {

constexpr std::string_view kSweepPlugin = "bandwidth";
constexpr std::string_view kSweepOp = "bandwidth.sweep";
constexpr std::array<std::string_view, 5> kDefaultBaselines{core::kDecomposedPlugin, "cublas",
                                                            "cudnn", "blas", kSweepPlugin};

bool matches(const std::string& pattern, const core::LoadedVariant& variant) {
  return pattern == variant.plugin().name() || formats::id_matches(pattern, variant.id());
}

/// A variant that is less precise than the op promises contends only when it is named in full.
bool contends(const core::LoadedVariant& variant, const std::vector<std::string>& only) {
  if (!variant.is_precise()) return std::ranges::count(only, variant.id()) != 0;
  return only.empty() ||
         std::ranges::any_of(only, [&](const auto& pattern) { return matches(pattern, variant); });
}

std::optional<core::Problem> sweep_problem(const core::Registry& registry,
                                           const core::Device& device, double read,
                                           double written) {
  if (!registry.find_op(kSweepOp)) return std::nullopt;
  const std::string sample = fmt::format("u8:{:.0f} write_bytes={:.0f}", read, written);
  return registry.problem(formats::parse_sample(std::string(kSweepOp), sample), device);
}

std::optional<core::Problem> sweep_like(const core::Registry& registry,
                                        const core::Problem& problem) {
  double written = 0;
  for (const auto& output : problem.outputs()) {
    double bytes = base::dtype_bits(output->dtype) / 8.0;
    for (const int64_t length : output->shape) bytes *= static_cast<double>(length);
    written += bytes;
  }
  // An op that updates an operand has no output to go by, and writes about what it reads.
  written = written == 0 ? problem.bytes() / 2 : std::min(written, problem.bytes());
  return sweep_problem(registry, problem.device(), problem.bytes() - written, written);
}

bool is_against_reference(const core::Problem& problem, const BenchOptions& options) {
  return (options.baseline.empty() || options.baseline == kReferenceBaseline) &&
         script_of(problem.op()) != nullptr;
}

/// Who races on one problem. The runners point at `sweep`, so this stays where it is made.
class Lineup {
 public:
  Lineup(const core::Registry& registry, const core::Problem& problem, const BenchOptions& options)
      : registry_(registry), options_(options), fitting_(runners_for(registry, problem)) {
    if (problem.op().name() != kSweepOp) sweep_ = sweep_like(registry, problem);
    if (!options.baseline.empty() || is_against_reference(problem, options)) {
      line_up(options.baseline);
      return;
    }
    for (const std::string_view plugin : kDefaultBaselines) {
      line_up(plugin);
      if (has(Side::contenders) && has(Side::baseline)) return;
    }
    line_up(kNoBaseline);
  }
  Lineup(const Lineup&) = delete;
  Lineup& operator=(const Lineup&) = delete;

  [[nodiscard]] bool anything_fits() const { return !fitting_.empty(); }
  [[nodiscard]] bool has(Side side) const {
    return std::ranges::any_of(runners, [&](const Runner& r) { return r.competitor.side == side; });
  }

  std::vector<Runner> runners;
  std::string baseline_plugin;

 private:
  void line_up(std::string_view plugin) {
    const auto in_plugin = [&](const Runner& r) { return r.variant->plugin().name() == plugin; };
    runners = fitting_;
    std::erase_if(runners, [&](const Runner& r) {
      return in_plugin(r) || !contends(*r.variant, options_.only);
    });
    const bool sweeps = plugin == kSweepPlugin && sweep_ && !sweep_->is_empty();
    for (Runner runner : sweeps ? runners_for(registry_, *sweep_) : fitting_) {
      runner.competitor.side = Side::baseline;
      if (in_plugin(runner) && runner.variant->is_precise()) runners.push_back(runner);
    }
    baseline_plugin = has(Side::baseline) ? plugin : "";
  }

  const core::Registry& registry_;
  const BenchOptions& options_;
  std::vector<Runner> fitting_;
  std::optional<core::Problem> sweep_;
};

CaseResult describe(const core::Problem& problem, Status status = AICF_OK, std::string error = {}) {
  CaseResult result{.status = status, .error = std::move(error)};
  result.problem = formats::to_string(problem.spec());
  for (size_t i = 0; i < problem.sizes().size(); ++i) {
    result.sizes.emplace_back(problem.op().sizes()[i]->name, problem.sizes()[i]);
  }
  result.on_gpu = problem.device().is_gpu();
  result.flops = problem.flops();
  result.bytes = problem.bytes();
  result.verified = formats::has_reference(problem.op().descriptor());
  return result;
}

}  // namespace

void validate(const BenchOptions& options, const core::Registry& registry) {
  validate(options.timer);
  std::vector<std::string> names{std::string(kNoBaseline), std::string(kReferenceBaseline),
                                 std::string(core::kDecomposedPlugin)};
  for (const auto& plugin : registry.plugins()) names.emplace_back(plugin->name());
  if (!options.baseline.empty() && std::ranges::count(names, options.baseline) == 0) {
    throw base::Error(
        AICF_INVALID_ARGUMENT,
        fmt::format("the baseline {} is not a loaded plugin{}", base::quote(options.baseline),
                    base::suggestion(options.baseline, names)));
  }
  names.erase(names.begin(), names.begin() + 2);
  for (const auto& variant : registry.variants()) names.push_back(variant->id());
  for (const std::string& pattern : options.only) {
    if (std::ranges::none_of(registry.variants(), [&](auto& v) { return matches(pattern, *v); })) {
      throw base::Error(AICF_INVALID_ARGUMENT,
                        fmt::format("--only {} matches no loaded variant{}", base::quote(pattern),
                                    base::suggestion(pattern, names)));
    }
  }
}

std::vector<VariantResult> ranking(std::span<const Runner> runners, const RaceResult& result) {
  std::vector<VariantResult> variants;
  variants.reserve(runners.size());
  for (size_t i = 0; i < runners.size(); ++i) {
    variants.push_back({runners[i].variant->id(), runners[i].competitor.side, runners[i].priority,
                        result.standings[i], runners[i].problem->flops()});
  }
  std::ranges::sort(variants, {}, [](const VariantResult& variant) {
    return std::tuple(variant.standing.seconds == 0, variant.standing.seconds, variant.id);
  });
  return variants;
}

CaseResult bench_runners(const core::Context& context, const core::Problem& problem,
                         std::span<const Runner> runners, const TimerOptions& timer) {
  CaseResult result = describe(problem);
  result.variants = ranking(runners, time_runners(context, runners, timer, Purpose::reporting));
  if (result.best() == nullptr) {
    result.status = AICF_ERROR;
    result.error = "no variant gave a right result for " + problem.describe();
  }
  return result;
}

CaseResult bench(const core::Context& context, const core::Problem& problem,
                 const BenchOptions& options) {
  if (problem.is_empty()) {
    return describe(problem, AICF_OK, "it is empty, so there is nothing to time");
  }
  const auto registry = context.registry();
  Lineup lineup(*registry, problem, options);
  CaseResult result;
  if (lineup.has(Side::contenders)) {
    // Not `explain`, which would compile its choice before the compile time is taken.
    const core::LoadedVariant* preferred =
        core::preferred_variant(*registry, problem, context.policy());
    for (Runner& runner : lineup.runners) {
      runner.competitor.followed = runner.variant == preferred;
      if (!options.only.empty()) runner.competitor.feared_seconds = 0;  // it was asked for
    }
    result = bench_runners(context, problem, lineup.runners, options.timer);
    result.baseline_plugin = lineup.baseline_plugin;
    if (is_against_reference(problem, options) && result.best() != nullptr) {
      add_reference_baseline(result, problem, options.timer);
    }
  }
  const core::Selection selection = context.explain(problem);
  if (!lineup.has(Side::contenders)) {
    result = describe(problem, AICF_NOT_IMPLEMENTED,
                      lineup.anything_fits()
                          ? "--only and --baseline leave no variant for " + problem.describe()
                          : selection.refusal(problem));
  }
  if (selection.chosen() != nullptr) result.dispatched = selection.chosen()->id;
  return result;
}

double sweep_rate(const core::Context& context, const core::Device& device,
                  const TimerOptions& options) {
  const double bytes = device.is_gpu() ? 256 << 20 : 64 << 20;
  const auto problem = sweep_problem(*context.registry(), device, bytes, bytes);
  if (!problem) return 0;
  const CaseResult result = bench(context, *problem, {.timer = options});
  return result.best() == nullptr ? 0 : result.bytes / result.best()->standing.seconds;
}

}  // namespace aicf::harness
