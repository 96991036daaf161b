#include "harness/check/bases.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/portable.hpp>
#include <algorithm>

#include "harness/check/arrangement.hpp"

namespace aicf::harness {
namespace {

constexpr int kTriesPerSample = 24;
constexpr int kTriesInWideSearch = 6000;
constexpr int kTriesPerClaim = 2000;
constexpr size_t kEnoughBases = 6;
// In the units of cost_of.
constexpr double kDearestBent = 3e7;
constexpr double kDearestFind = 2e9;

/// The accepted multiple of `granule` that is nearest to `limit`, going there from `accepted`.
int64_t furthest(const std::function<bool(int64_t)>& accepts, int64_t accepted, int64_t limit,
                 int64_t granule) {
  if (accepts(limit)) return limit;
  int64_t good = accepted / granule;
  for (int64_t bad = limit / granule; std::abs(bad - good) > 1;) {
    const int64_t middle = (good + bad) / 2;
    (accepts(middle * granule) ? good : bad) = middle;
  }
  return good * granule;
}

Stretch stretch_of(Subject& subject, const core::Problem& problem, const Axis& axis) {
  const int64_t length = axis.length_in(problem.bound());
  const auto accepts = [&](int64_t other) {
    return other > 0 && subject.accept_or_pad(axis.with_length(problem.bound(), other), problem);
  };
  for (int64_t granule = 1; length % granule == 0; granule *= 2) {
    if (!accepts(length + granule) && !accepts(length - granule)) continue;
    return Stretch{axis, granule, furthest(accepts, length, granule, granule),
                   furthest(accepts, length, std::max(length, kLongestSearched), granule)};
  }
  return {axis, 1, length, length};
}

class Searcher {
 public:
  Searcher(Subject& subject, base::Random& random) : subject_(&subject), random_(&random) {}

  BaseSearch run() {
    const KernelVariant& variant = subject_->variant().descriptor();
    for (const char* sample : std::span(variant.samples, variant.num_samples)) {
      add_own_sample(sample);
    }
    const AicfOpDesc& op = subject_->op().descriptor();
    for (const char* sample : std::span(op.samples, op.num_samples)) add_op_sample(sample);
    for (const Sample& sample : declined_) {
      const double limit = limit_for_bending();
      for (int tries = 0; tries < kTriesPerSample; ++tries) {
        if (add(bent(sample, false), sample, limit)) break;
      }
    }
    if (accepted_.empty()) search_widely();
    for (const Claim& claim : subject_->claims()) {
      if (!accepted_.empty() && !is_within_reach(claim)) search_for(claim);
    }
    // A variant that accepts nothing here is for another device, and its samples may hold there.
    if (!accepted_.empty()) std::ranges::move(refused_, std::back_inserter(search_.findings));
    for (const core::Problem& problem : accepted_) search_.bases.push_back(base_of(problem));
    return std::move(search_);
  }

 private:
  struct Sample {
    core::Problem problem;
    std::vector<Axis> axes;
  };

  std::optional<core::Problem> parse(const char* sample, const std::string& whose) {
    try {
      core::Problem problem = subject_->parse(sample);
      return problem.is_empty() ? std::nullopt : std::optional(std::move(problem));
    } catch (const base::Error& error) {
      search_.findings.push_back(
          {Rule::samples, whose + " sample '" + sample + "' is not valid: " + error.what()});
      return std::nullopt;
    }
  }

  void add_own_sample(const char* sample) {
    const std::optional<core::Problem> problem = parse(sample, "its");
    if (!problem) return;
    if (const core::Fit fit = subject_->fit(*problem); fit) {
      accepted_.push_back(*problem);
    } else if (subject_->variant().tactic() == 0) {  // a problem need not have the other tactics
      refused_.push_back({Rule::samples, std::string("it declines its own sample '") + sample +
                                             "': " + fit.reason});
    }
  }

  void add_op_sample(const char* sample) {
    std::optional<core::Problem> problem = parse(sample, "its op's");
    if (problem) problem = settle(within_claims(*problem, subject_->claims()), *problem);
    if (!problem || problem->is_empty()) return;
    if (subject_->fit(*problem)) {
      accepted_.push_back(*problem);
    } else {
      declined_.push_back({*problem, axes_of(*problem)});
    }
  }

  /// Lengths from several problems may multiply to a vast one, which is worth its time and memory
  /// only if the variant takes nothing small.
  [[nodiscard]] double limit_for_bending() const {
    double limit = kDearestFind;
    for (const core::Problem& problem : accepted_) limit = std::min(limit, 2 * cost_of(problem));
    return std::max(limit, kDearestBent);
  }

  void search_widely() {
    for (int tries = 0; tries < kTriesInWideSearch; ++tries) {
      if (declined_.empty() || accepted_.size() >= kEnoughBases) return;
      const Sample& sample = random_->pick(declined_);
      const double limit = tries < kTriesInWideSearch / 2 ? kDearestBent : limit_for_bending();
      tries % 2 == 0 ? add(bent(sample, true), sample, limit)
                     : add_claiming(sample, nullptr, limit);
    }
  }

  /// Whether a base uses the claim, or is accepted with nothing but that added.
  bool is_within_reach(const Claim& claim) {
    const auto uses = [&](const core::Problem& problem) { return claim.is_used_by(problem); };
    if (std::ranges::any_of(accepted_, uses)) return true;
    for (const core::Problem& problem : accepted_) {
      for (size_t way = 0; way < claim.ways(subject_->op()); ++way) {
        std::optional<core::Problem> added = claim.added_to(problem, way);
        if (added) added = subject_->accept_or_pad(*added);
        if (!added) continue;
        accepted_.push_back(*added);
        return true;
      }
    }
    return false;
  }

  void search_for(const Claim& claim) {
    std::vector<Sample> samples = declined_;
    for (const core::Problem& problem : accepted_) samples.push_back({problem, axes_of(problem)});
    for (int tries = 0; tries < kTriesPerClaim; ++tries) {
      const double limit = tries < kTriesPerClaim / 2 ? kDearestBent : kDearestFind;
      if (add_claiming(random_->pick(samples), &claim, limit)) return;
    }
  }

  /// A variant may take one claim only together with others, or only at some sizes.
  bool add_claiming(const Sample& sample, const Claim* wanted, double limit) {
    std::optional<core::Problem> problem =
        settle(bent(sample, !random_->one_in(3)), sample.problem);
    if (!problem) return false;
    for (const Claim& claim : subject_->claims()) {
      if (&claim != wanted && !random_->one_in(3)) continue;
      const size_t ways = claim.ways(subject_->op());
      for (size_t tries = 0; tries < ways && !claim.is_used_by(*problem); ++tries) {
        if (auto added = claim.added_to(*problem, random_->below(ways))) problem = std::move(added);
      }
    }
    return (wanted == nullptr || wanted->is_used_by(*problem)) &&
           add(problem->bound(), sample, limit);
  }

  bool add(Draft draft, const Sample& sample, double limit) {
    std::optional<core::Problem> problem = subject_->accept(std::move(draft), sample.problem);
    if (!problem || cost_of(*problem) > limit) return false;
    accepted_.push_back(*problem);
    return true;
  }

  /// The sample with other dtypes, orders and lengths, which mostly follow a problem that is known
  /// to be accepted. It keeps its optional operands and attributes, which are what it adds.
  Draft bent(const Sample& sample, bool widely) {
    Draft draft = sample.problem.bound();
    const core::Problem* model = accepted_.empty() ? nullptr : &random_->pick(accepted_);
    const bool modelled = model != nullptr && !model->inputs().empty() && model->inputs()[0];
    if (!random_->one_in(4)) {
      draft = with_dtype(std::move(draft), modelled ? model->inputs()[0]->dtype
                                                    : AICF_F64 + random_->below(AICF_BOOL));
    }
    for (formats::TensorSpec* operand : own_operands(draft)) {
      if (operand != nullptr && random_->one_in(4)) *operand = twisted(*operand, Twist::transposed);
    }
    const std::vector<Axis> model_axes = modelled ? axes_of(*model) : std::vector<Axis>();
    const int64_t multiple = int64_t{1} << random_->below(widely ? 14 : 9);
    const bool all_alike = widely && random_->one_in(3);
    for (const Axis& axis : sample.axes) {
      int64_t length = base::round_up(axis.length_in(draft), multiple);
      if (widely && random_->one_in(2)) length = int64_t{1} << random_->below(14);
      if (widely && random_->one_in(4)) length = random_->pick(kModelWidths);
      if (widely && random_->one_in(8)) length = random_->between(1, 16);
      if (!model_axes.empty() && random_->one_in(2)) {
        length = random_->pick(model_axes).length_in(model->bound());
      }
      draft = axis.with_length(std::move(draft), all_alike ? multiple : length);
    }
    return draft;
  }

  Base base_of(const core::Problem& problem) {
    Base base{problem, {}};
    for (const Axis& axis : axes_of(problem)) {
      base.stretches.push_back(stretch_of(*subject_, problem, axis));
    }
    std::ranges::sort(base.stretches, {}, [](const Stretch& stretch) {
      return std::pair(stretch.axis.places[0].input, stretch.axis.places[0].dim);
    });
    return base;
  }

  Subject* subject_;
  base::Random* random_;
  std::vector<core::Problem> accepted_;
  std::vector<Sample> declined_;
  std::vector<Finding> refused_;
  BaseSearch search_;
};

}  // namespace

int64_t Stretch::nearest(int64_t length) const {
  return std::clamp(base::round_up(length, granule), shortest, longest);
}

std::optional<core::Problem> Base::at(std::span<const int64_t> lengths) const {
  Draft draft = problem.bound();
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    draft = stretches[axis].axis.with_length(std::move(draft), lengths[axis]);
  }
  return settle(std::move(draft), problem);
}

BaseSearch find_bases(Subject& subject, base::Random& random) {
  return Searcher(subject, random).run();
}

}  // namespace aicf::harness
