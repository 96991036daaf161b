#include "harness/check/bases.hpp"

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/portable.hpp>
#include <algorithm>

#include "harness/check/arrangement.hpp"

namespace aicf::harness {
namespace {

constexpr int kTriesPerSample = 24;
constexpr int kTriesInWideSearch = 6000;
constexpr size_t kEnoughBases = 6;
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

std::optional<Stretch> stretch_of(Subject& subject, const core::Problem& problem,
                                  const Axis& axis) {
  const int64_t length = axis.length_in(problem.bound());
  const auto accepts = [&](int64_t other) {
    return other > 0 && subject.accept_or_pad(axis.with_length(problem.bound(), other), problem);
  };
  for (int64_t granule = 1; length % granule == 0; granule *= 2) {
    if (!accepts(length + granule) && !accepts(length - granule)) continue;
    return Stretch{axis, granule, furthest(accepts, length, granule, granule),
                   furthest(accepts, length, std::max(length, kLongestSearched), granule)};
  }
  return std::nullopt;
}

class Searcher {
 public:
  Searcher(Subject& subject, Random& random) : subject_(&subject), random_(&random) {}

  BaseSearch run() {
    const KernelVariant& variant = subject_->variant().descriptor();
    for (const char* sample : std::span(variant.samples, variant.num_samples)) {
      add_own_sample(sample);
    }
    const AicfOpDesc& op = subject_->op().descriptor();
    for (const char* sample : std::span(op.samples, op.num_samples)) add_op_sample(sample);
    for (const Sample& sample : declined_) {
      for (int tries = 0; tries < kTriesPerSample && !add(bent(sample, false), sample);) ++tries;
    }
    if (accepted_.empty()) search_widely();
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
    } catch (const sdk::Error& error) {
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
    } else {
      refused_.push_back({Rule::samples, std::string("it declines its own sample '") + sample +
                                             "': " + fit.reason});
    }
  }

  void add_op_sample(const char* sample) {
    const std::optional<core::Problem> problem = parse(sample, "its op's");
    if (!problem) return;
    if (subject_->fit(*problem)) {
      accepted_.push_back(*problem);
    } else {
      declined_.push_back({*problem, axes_of(*problem)});
    }
  }

  void search_widely() {
    for (int tries = 0; tries < kTriesInWideSearch; ++tries) {
      if (declined_.empty() || accepted_.size() >= kEnoughBases) return;
      const Sample& sample = random_->pick(declined_);
      add(bent(sample, true), sample);
    }
  }

  bool add(Draft draft, const Sample& sample) {
    std::optional<core::Problem> problem = subject_->accept(std::move(draft), sample.problem);
    if (!problem || cost_of(*problem) > kDearestFind) return false;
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
      int64_t length = sdk::round_up(axis.length_in(draft), multiple);
      if (widely && random_->one_in(2)) length = int64_t{1} << random_->below(14);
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
      if (auto stretch = stretch_of(*subject_, problem, axis)) base.stretches.push_back(*stretch);
    }
    return base;
  }

  Subject* subject_;
  Random* random_;
  std::vector<core::Problem> accepted_;
  std::vector<Sample> declined_;
  std::vector<Finding> refused_;
  BaseSearch search_;
};

}  // namespace

int64_t Stretch::nearest(int64_t length) const {
  return std::clamp(sdk::round_up(length, granule), shortest, longest);
}

BaseSearch find_bases(Subject& subject, Random& random) { return Searcher(subject, random).run(); }

}  // namespace aicf::harness
