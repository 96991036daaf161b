#include "harness/check/plan.hpp"

#include <aicf/sdk/portable.hpp>
#include <algorithm>
#include <bit>
#include <cmath>
#include <map>
#include <set>

#include "harness/check/arrangement.hpp"

namespace aicf::harness {
namespace {

constexpr std::array<int64_t, 17> kEdgeLengths{1,   2,   3,   7,   33,   63,   64,    65,    127,
                                               128, 129, 255, 257, 1025, 4099, 65537, 100003};
constexpr int kRandomCases = 48;
constexpr size_t kQuickCases = 16;
constexpr size_t kThoroughCases = 3;

// In the units of cost_of.
constexpr double kOrdinaryCost = 3e6;
constexpr double kLargeCostOnCpu = 4e7;
constexpr double kLargeCostOnGpu = 1.6e8;  // some 400 tiles of 128 x 256: three waves on an H100
constexpr double kWholeCost = 6e9;

using Lengths = std::vector<int64_t>;
using Edit = std::function<Draft(Draft)>;

Lengths lengths_of(const Base& base) {
  Lengths lengths;
  for (const Stretch& stretch : base.stretches) {
    lengths.push_back(stretch.axis.length_in(base.problem.bound()));
  }
  return lengths;
}

Draft resized(const Base& base, const Lengths& lengths) {
  Draft draft = base.problem.bound();
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    draft = base.stretches[axis].axis.with_length(std::move(draft), lengths[axis]);
  }
  return draft;
}

/// Shortens the longest axis that can be, sparing `kept`.
bool shorten(const Base& base, Lengths& lengths, std::optional<size_t> kept) {
  const auto shorter = [&](size_t axis) {
    return base.stretches[axis].nearest(lengths[axis] * 3 / 4);
  };
  std::optional<size_t> longest;
  for (size_t axis = 0; axis < lengths.size(); ++axis) {
    if (axis == kept || shorter(axis) >= lengths[axis]) continue;
    if (!longest || lengths[axis] > lengths[*longest]) longest = axis;
  }
  if (longest) lengths[*longest] = shorter(*longest);
  return longest.has_value();
}

class Planner {
 public:
  Planner(Subject& subject, std::span<const Base> bases, Random& random)
      : subject_(&subject),
        bases_(bases.begin(), bases.end()),
        random_(&random),
        large_cost_(subject.device().is_gpu() ? kLargeCostOnGpu : kLargeCostOnCpu) {
    for (const Base& base : bases) most_axes_ = std::max(most_axes_, base.stretches.size());
  }

  /// The most telling come first, in case the bases are so large that the budget runs out.
  std::vector<Case> run() {
    for (Base& base : bases_) add_base(base);
    add_data_kinds();
    add_large_cases();
    add_attributes();
    add_aliasing();
    add_layouts();
    add_dtypes();
    add_edges();
    for (int count = 0; count < kRandomCases; ++count) add_random_case();
    std::vector<Case> cases;
    for (auto& [cost, trial] : cases_) cases.push_back(std::move(trial));
    return cases;
  }

 private:
  /// A base runs as it is, whatever it costs. Its mutations start from a cheap one, if there is
  /// one.
  void add_base(Base& base) {
    const double cost = cost_of(base.problem);
    if (known_.emplace(text_of(base.problem), DataKind::noise).second) {
      cases_.emplace(cost, Case{base.problem});
    }
    if (cost <= 2 * kOrdinaryCost) return;
    if (auto cheaper = sized(base, lengths_of(base), 2 * kOrdinaryCost)) base.problem = *cheaper;
  }

  bool add(const std::optional<core::Problem>& problem, DataKind data) {
    if (!problem) return false;
    const double cost = cost_of(*problem);
    if (total_cost_ + cost > kWholeCost) return false;
    if (!known_.emplace(text_of(*problem), data).second) return false;
    total_cost_ += cost;
    cases_.emplace(cost, Case{*problem, data});
    return true;
  }

  /// Offers the bases in turn, until `count` of them have made a case.
  void on_bases(size_t count, const std::function<bool(const Base&)>& make) {
    for (size_t tries = 0; tries < bases_.size() && count > 0; ++tries) {
      if (make(bases_[next_base_++ % bases_.size()])) --count;
    }
  }

  void add_edited(size_t count, const Edit& edit, DataKind data = DataKind::noise) {
    on_bases(count, [&](const Base& base) {
      return add(subject_->accept_or_pad(edit(base.problem.bound()), base.problem), data);
    });
  }

  /// The base at those lengths, with others than `kept` shortened until it costs at most `limit`.
  std::optional<core::Problem> sized(const Base& base, Lengths lengths, double limit,
                                     std::optional<size_t> kept = {}) {
    while (true) {
      const std::optional<core::Problem> problem = settle(resized(base, lengths), base.problem);
      if (!problem) return std::nullopt;
      if (cost_of(*problem) > limit && shorten(base, lengths, kept)) continue;
      if (cost_of(*problem) > large_cost_) return std::nullopt;
      return subject_->accept_or_pad(problem->bound(), base.problem);
    }
  }

  void add_data_kinds() {
    for (const Base& base : bases_) add(base.problem, DataKind::special);
    for (size_t kind = 0; kind < kDataKindNames.size(); ++kind) {
      add_edited(std::max<size_t>(4, bases_.size() / 6), std::identity(), DataKind(kind));
    }
  }

  void add_edges() {
    for (size_t axis = 0; axis < most_axes_; ++axis) {
      const auto add_edge = [&](const std::function<int64_t(const Stretch&)>& length) {
        on_bases(1, [&](const Base& base) {
          if (axis >= base.stretches.size()) return false;
          Lengths lengths = lengths_of(base);
          lengths[axis] = length(base.stretches[axis]);
          return add(sized(base, lengths, kOrdinaryCost, axis), DataKind::noise);
        });
      };
      for (const int64_t length : kEdgeLengths) {
        add_edge([&](const Stretch& stretch) { return stretch.nearest(length); });
      }
      add_edge([](const Stretch&) { return 0; });
      add_edge([](const Stretch& stretch) { return stretch.longest; });
    }
  }

  void add_layouts() {
    const size_t slots = subject_->op().inputs().size() + subject_->op().outputs().size();
    for (size_t slot = 0; slot < slots; ++slot) {
      for (const Twist twist : kTwists) {
        add_edited(1, [&](Draft draft) {
          if (auto* operand = own_operands(draft)[slot]) *operand = twisted(*operand, twist);
          return draft;
        });
      }
    }
    add_edited(2, [](Draft draft) { return with_batch(std::move(draft), 3, false); });
    add_edited(2, [](Draft draft) { return with_batch(std::move(draft), 2, true); });
    add_edited(1, without_batch);
  }

  void add_dtypes() {
    for (AicfDtype dtype = AICF_F64; dtype <= AICF_BOOL; ++dtype) {
      add_edited(2, [&](Draft draft) { return with_dtype(std::move(draft), dtype); });
    }
  }

  void add_attributes() {
    for (const core::Op::Attribute& field : subject_->op().attributes()) {
      for (const std::string& value : values_to_try(*field.descriptor)) {
        const auto edit = [&](Draft draft) {
          return with_attribute(std::move(draft), *field.descriptor, value);
        };
        add_edited(1, edit);
        add_edited(1, edit, DataKind::special);
      }
    }
  }

  void add_aliasing() {
    for (size_t input = 0; input < subject_->op().inputs().size(); ++input) {
      add_edited(4, [&](Draft draft) { return in_place(std::move(draft), input); });
    }
  }

  /// Bases with the usual number of axes get every choice of long ones, and others all of them
  /// long.
  void add_large_cases() {
    constexpr size_t kMostAxes = 3;
    std::array<size_t, kMostAxes + 1> bases_with{};
    for (const Base& base : bases_) {
      if (base.stretches.size() <= kMostAxes) ++bases_with[base.stretches.size()];
    }
    const size_t most_bases = *std::ranges::max_element(bases_with.begin() + 1, bases_with.end());
    for (size_t axes = 1; axes <= kMostAxes; ++axes) {
      const unsigned all = (1U << axes) - 1;
      for (unsigned choice = bases_with[axes] == most_bases ? 1 : all; choice <= all; ++choice) {
        on_bases(1, [&](const Base& base) {
          return base.stretches.size() == axes && add_large_case(base, choice);
        });
      }
    }
  }

  bool add_large_case(const Base& base, unsigned long_axes) {
    // Just over a tile, so that the long axes can be long.
    const int64_t brief = subject_->device().is_gpu() ? 130 : 18;
    Lengths lengths;
    for (const Stretch& stretch : base.stretches) {
      const bool is_long = (long_axes >> lengths.size() & 1) != 0;
      const int64_t least = is_long ? stretch.longest / 2 : brief;
      lengths.push_back(stretch.nearest(random_->between(least, least + least / 2)));
    }
    // A lone axis is the whole tensor, so it must go beyond the range that was searched.
    if (lengths.size() == 1 && base.stretches[0].longest >= kLongestSearched) {
      lengths[0] *= subject_->device().is_gpu() ? 24 : 6;
    }
    const bool one_of_many = lengths.size() > 1 && std::has_single_bit(long_axes);
    return add(sized(base, lengths, large_cost_ / (one_of_many ? 2 : 1)), DataKind::noise);
  }

  Draft random_edit(Draft draft) {
    const core::Op& op = subject_->op();
    const int choice = random_->below(6);
    if (choice == 0 && !op.attributes().empty()) {
      const AicfAttrDesc& field =
          *op.attributes()[random_->below(op.attributes().size())].descriptor;
      const std::vector<std::string> values = values_to_try(field);
      return values.empty() ? draft
                            : with_attribute(std::move(draft), field, random_->pick(values));
    }
    if (choice == 1 && !op.inputs().empty()) {
      return in_place(std::move(draft), random_->below(op.inputs().size()));
    }
    if (choice == 2) return with_dtype(std::move(draft), AICF_F64 + random_->below(AICF_BF16));
    std::vector<formats::TensorSpec*> operands = own_operands(draft);
    std::erase(operands, nullptr);
    formats::TensorSpec& operand = *random_->pick(operands);
    operand = twisted(operand, random_->pick(kTwists));
    return draft;
  }

  void add_random_case() {
    const Base& base = random_->pick(bases_);
    Lengths lengths;
    for (const Stretch& stretch : base.stretches) {
      const double span = std::min(static_cast<double>(stretch.longest) / stretch.shortest, 3000.0);
      const auto length = std::llround(stretch.shortest * std::pow(span, random_->fraction()));
      lengths.push_back(stretch.nearest(sdk::round_up(length, random_->one_in(2) ? 8 : 1)));
    }
    std::optional<core::Problem> problem = sized(base, lengths, kOrdinaryCost);
    for (int edits = random_->below(4); problem && edits > 0; --edits) {
      auto edited = subject_->accept_or_pad(random_edit(problem->bound()), *problem);
      if (edited) problem = std::move(edited);
    }
    add(problem,
        random_->one_in(2) ? DataKind::noise : DataKind(random_->below(kDataKindNames.size())));
  }

  Subject* subject_;
  std::vector<Base> bases_;
  Random* random_;
  double large_cost_;
  size_t most_axes_ = 0;
  size_t next_base_ = 0;
  double total_cost_ = 0;
  std::set<std::pair<std::string, DataKind>> known_;
  std::multimap<double, Case> cases_;
};

/// `count` indices, evenly spread over the ordinary cases and ending with the dearest of those.
std::vector<size_t> spread(const std::vector<Case>& cases, size_t count) {
  const auto ordinary = std::max<size_t>(1, std::ranges::count_if(cases, [](const Case& trial) {
                                           return cost_of(trial.problem) <= kOrdinaryCost;
                                         }));
  count = std::min(count, ordinary);
  std::vector<size_t> indices;
  for (size_t step = 1; step <= count; ++step) indices.push_back(step * ordinary / count - 1);
  return indices;
}

}  // namespace

std::vector<Case> plan_cases(Subject& subject, std::span<const Base> bases, Random& random,
                             bool quick) {
  if (bases.empty()) return {};
  std::vector<Case> cases = Planner(subject, bases, random).run();
  if (!quick) {
    for (const size_t index : spread(cases, kThoroughCases)) cases[index].thorough = true;
    return cases;
  }
  std::vector<Case> few;
  for (const size_t index : spread(cases, kQuickCases)) few.push_back(cases[index]);
  return few;
}

}  // namespace aicf::harness
