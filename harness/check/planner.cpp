#include "harness/check/planner.hpp"

#include <algorithm>

#include "harness/data/validator.hpp"

namespace aicf::harness {
namespace {

constexpr double kLargeCostOnCpu = 4e7;
constexpr double kLargeCostOnGpu = 1.6e8;  // some 400 tiles of 128 x 256: three waves on an H100
/// For an op whose reference computes every element, however few are asked for.
constexpr double kLargeCostOfScript = 2e7;
/// For all launches of all cases. Only a variant that takes nothing small comes near it.
constexpr double kWholeCost = 9e9;
/// A way to use a claim is given up after so many problems, unless it was ever accepted.
constexpr int kMostRefusals = 3;

/// Shortens the longest axis that can be, sparing `kept`. Kernels have tiles along the inner ones,
/// so among many axes those are the last to be cut short.
bool shorten(const Base& base, Lengths& lengths, std::optional<size_t> kept, double factor) {
  const auto shorter = [&](size_t axis) {
    const auto wanted = static_cast<int64_t>(static_cast<double>(lengths[axis]) * factor);
    return base.stretches[axis].nearest(wanted);
  };
  const auto weight = [&](size_t axis) {
    const bool yields =
        lengths.size() > 3 && base.stretches[axis].axis.is_outer && lengths[axis] > 3;
    return static_cast<double>(lengths[axis]) * (yields ? 1e9 : 1);
  };
  std::optional<size_t> longest;
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    if (axis == kept || shorter(axis) >= lengths[axis]) continue;
    if (!longest || weight(axis) > weight(*longest)) longest = axis;
  }
  if (longest) lengths[*longest] = shorter(*longest);
  return longest.has_value();
}

bool has_integer_input(const Base& base) {
  return std::ranges::any_of(base.problem.inputs(),
                             [](const auto& input) { return input && !is_real(input->dtype); });
}

}  // namespace

Lengths lengths_of(const Base& base) {
  Lengths lengths;
  for (const Stretch& stretch : base.stretches) {
    lengths.push_back(stretch.axis.length_in(base.problem.bound()));
  }
  return lengths;
}

Edit on_operand(size_t slot, std::function<formats::TensorSpec(formats::TensorSpec)> change) {
  return [slot, change = std::move(change)](Draft draft) {
    if (formats::TensorSpec* operand = own_operands(draft)[slot]) *operand = change(*operand);
    return draft;
  };
}

Edit twisting(size_t slot, Twist twist) {
  return on_operand(slot,
                    [twist](formats::TensorSpec spec) { return twisted(std::move(spec), twist); });
}

Planner::Planner(Subject& subject, std::span<const Base> bases, base::Random& random)
    : subject_(&subject),
      bases_(bases.begin(), bases.end()),
      random_(&random),
      large_cost_(on_gpu() ? kLargeCostOnGpu : kLargeCostOnCpu) {
  if (script_of(op()) != nullptr) large_cost_ = kLargeCostOfScript;
  std::map<size_t, std::vector<const Base*>> by_axes;
  for (Base& base : bases_) {
    // A base runs as it is, whatever it costs.
    const double cost = cost_of(base.problem);
    if (known_.emplace(text_of(base.problem), DataKind::noise, false).second) {
      cases_.emplace(cost, Case{base.problem});
    }
    if (cost > 2 * kOrdinaryCost) {
      if (auto cheaper = sized(base, lengths_of(base), 2 * kOrdinaryCost)) base.problem = *cheaper;
    }
    by_axes[base.stretches.size()].push_back(&base);
  }
  for (const auto& [axes, alike] : by_axes) {
    if (axes <= 2 || alike.size() >= usual_.size()) usual_ = alike;
  }
  for (size_t index = 0; index < kDataKindNames.size(); ++index) {
    const auto kind = static_cast<DataKind>(index);
    // The ABI asks no plugin's reference to allow for overflow and underflow.
    if (is_extreme(kind) && op().plugin() != nullptr) continue;
    if (kind == DataKind::integers && std::ranges::none_of(bases, has_integer_input)) continue;
    data_kinds_.push_back(kind);
  }
}

std::vector<const AicfAttrDesc*> Planner::factors() const {
  std::vector<const AicfAttrDesc*> fields;
  for (const Claim& claim : claims()) {
    if (claim.kind != Claim::Kind::attribute) continue;
    const AicfAttrDesc* field = op().attributes()[claim.index].descriptor;
    if (field->type == AICF_ATTR_FLOAT) fields.push_back(field);
  }
  return fields;
}

void Planner::on_bases(size_t count, const std::function<bool(const Base&)>& make) {
  for (size_t tries = 0; tries < bases_.size() && count > 0; ++tries) {
    if (make(bases_[next_base_++ % bases_.size()])) --count;
  }
}

MaybeProblem Planner::sized(const Base& base, Lengths lengths, double limit,
                            std::optional<size_t> kept) {
  while (true) {
    MaybeProblem problem = base.at(lengths);
    if (!problem) return std::nullopt;
    const double excess = cost_of(*problem) / limit;
    if (excess > 1 && shorten(base, lengths, kept, excess > 8 ? 0.4 : 0.75)) continue;
    if (cost_of(*problem) <= std::max(limit, large_cost_)) {
      if (MaybeProblem accepted = subject_->accept_or_pad(*problem)) return accepted;
    }
    // The lengths were tried as they are, since a variant may take only a list of widths.
    const Lengths wanted = lengths;
    for (size_t axis = 0; axis < lengths.size(); ++axis) {
      if (axis != kept) lengths[axis] = base.stretches[axis].nearest(lengths[axis]);
    }
    if (kept && lengths == wanted) lengths[*kept] = base.stretches[*kept].nearest(lengths[*kept]);
    if (lengths == wanted) return std::nullopt;
  }
}

MaybeProblem Planner::usual_at(const Lengths& lengths, double limit, std::optional<size_t> kept) {
  MaybeProblem problem;
  for (int tries = 0; tries < 3 && !problem; ++tries) {
    problem = sized(next_usual(), lengths, limit, kept);
  }
  return problem;
}

MaybeProblem Planner::small(const Base& base) {
  const size_t axes = base.stretches.size();
  Lengths lengths;
  for (size_t axis = 0; axis < axes; ++axis) {
    const bool is_outer = axes > 3 && base.stretches[axis].axis.is_outer;
    const bool is_long = axis + 1 == axes || (axes > 5 && random_->one_in(3));
    lengths.push_back(is_outer  ? random_->between(2, 3)
                      : is_long ? random_->between(33, axes > 2 ? 45 : 150)
                                : random_->between(5, 19));
  }
  MaybeProblem problem = sized(base, lengths, kOrdinaryCost);
  return problem ? problem : base.problem;
}

MaybeProblem Planner::aligned(const Base& base) {
  const size_t axes = base.stretches.size();
  Lengths lengths;
  for (const Stretch& stretch : base.stretches)
    lengths.push_back(axes > 3 && stretch.axis.is_outer ? 2 : 64);
  if (axes != 0) lengths.back() = axes > 2 ? 128 : 256;
  return sized(base, lengths, kOrdinaryCost);
}

MaybeProblem Planner::edited(const MaybeProblem& problem, const Edit& edit) {
  return problem ? subject_->accept_or_pad(edit(problem->bound()), *problem) : std::nullopt;
}

MaybeProblem Planner::with(const MaybeProblem& problem, const Claim& claim, size_t way) {
  const MaybeProblem added = problem ? claim.added_to(*problem, way) : std::nullopt;
  if (!added) return std::nullopt;
  MaybeProblem accepted = subject_->accept_or_pad(*added);
  if (accepted) refusals_[{&claim, way, first_dtype(*problem)}] = -1;
  return accepted;
}

MaybeProblem Planner::with(const MaybeProblem& problem, const Claim& claim) {
  if (!problem || claim.is_used_by(*problem)) return problem;
  std::vector<size_t> ways;
  for (size_t way = 0, count = claim.ways(op()); way < count; ++way) {
    if (refusals_[{&claim, way, first_dtype(*problem)}] < kMostRefusals) ways.push_back(way);
  }
  while (!ways.empty()) {
    std::swap(random_->pick(ways), ways.back());
    if (MaybeProblem accepted = with(problem, claim, ways.back())) return accepted;
    int& refusals = refusals_[{&claim, ways.back(), first_dtype(*problem)}];
    if (refusals >= 0 && claim.kind == Claim::Kind::operand) ++refusals;
    ways.pop_back();
  }
  return std::nullopt;
}

MaybeProblem Planner::plain(MaybeProblem problem) {
  for (auto claim = claims().rbegin(); problem && claim != claims().rend(); ++claim) {
    if (!claim->is_used_by(*problem)) continue;
    auto fewer = subject_->accept(claim->removed_from(problem->bound(), op()), *problem);
    if (fewer) problem = std::move(fewer);
  }
  return problem;
}

MaybeProblem Planner::with_some_claims(MaybeProblem problem, int rarity) {
  for (const Claim& claim : claims()) {
    const auto rivals = std::ranges::count_if(
        claims(), [&](const Claim& other) { return &other <= &claim && claim.excludes(other); });
    // Of the values of one attribute, each is as likely as any other to be the last.
    if (!random_->one_in(rarity * static_cast<int>(rivals))) continue;
    if (MaybeProblem more = with(problem, claim)) problem = std::move(more);
  }
  return problem;
}

bool Planner::add(const MaybeProblem& problem, DataKind data) {
  return problem && add_case({*problem, data});
}

bool Planner::add_brief(const MaybeProblem& problem, DataKind data) {
  return problem && add_case({.problem = *problem, .data = data, .brief = true});
}

bool Planner::add_first(const MaybeProblem& problem, DataKind data) {
  return problem && add_case({.problem = *problem, .data = data, .brief = true}, true);
}

bool Planner::add_case(Case trial, bool is_first) {
  // What a few lines of PyTorch make of a NaN is an accident, and no contract.
  if (has_non_finite(trial.data) && script_of(op()) != nullptr) trial.data = DataKind::noise;
  const double cost = cost_of(trial.problem);
  const double all_launches = trial.brief ? cost : 3 * cost;
  if (total_cost_ + all_launches > kWholeCost) return false;
  const std::string text = text_of(trial.problem);
  if (known_.contains({text, trial.data, false})) return false;
  if (!known_.emplace(text, trial.data, trial.brief).second) return false;
  total_cost_ += all_launches;
  cases_.emplace(is_first ? 0 : cost, std::move(trial));
  return true;
}

std::vector<Case> Planner::take_cases() {
  std::vector<Case> cases;
  for (auto& [cost, trial] : cases_) cases.push_back(std::move(trial));
  return cases;
}

}  // namespace aicf::harness
