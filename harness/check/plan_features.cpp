// Cases that vary what a call uses: claims, data, dtypes and layouts.
#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cmath>

#include "harness/check/arrangement.hpp"
#include "harness/check/planner.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;

constexpr size_t kMostDataCases = 240;
constexpr size_t kFewestDataCases = 100;
constexpr int kMixedCases = 32;
constexpr int kBriefMixedCases = 160;
constexpr double kSmallCost = 2e5;

/// A base in each dtype that the variant accepts.
std::vector<Base> one_for_each_dtype(Planner& planner) {
  std::vector<Base> bases;
  for (AicfDtype dtype = AICF_F64; dtype <= AICF_BOOL; ++dtype) {
    const auto try_base = [&](const Base& base) {
      const MaybeProblem problem = planner.edited(
          base.problem, [&](Draft draft) { return with_dtype(std::move(draft), dtype); });
      if (problem) bases.push_back({*problem, base.stretches});
      planner.add(problem);
      return problem.has_value();
    };
    if (!try_base(planner.next_usual())) planner.on_bases(1, try_base);
  }
  return bases;
}

/// Alone, in every way that it can be used, and on the sizes that have paths of their own.
void add_single_claim(Planner& planner, const Claim& claim) {
  const auto add_every_way = [&](const Base& base) {
    const MaybeProblem plain = planner.plain(planner.small(base));
    bool added = plain && claim.is_used_by(*plain) && planner.add(plain);
    for (size_t way = 0; way < claim.ways(planner.op()); ++way) {
      const MaybeProblem problem = planner.with(plain, claim, way);
      added = (added ? planner.add_brief(problem) : planner.add(problem)) || added;
    }
    return added;
  };
  planner.on_bases(3, add_every_way);
  const Base& base = planner.next_usual();
  planner.add_brief(planner.with(planner.plain(planner.aligned(base)), claim));
  for (size_t axis = 0; axis < base.stretches.size(); ++axis) {
    Lengths lengths(base.stretches.size(), 32);
    lengths[axis] = 1;
    planner.add_brief(
        planner.with(planner.plain(planner.sized(base, lengths, kOrdinaryCost)), claim));
  }
}

/// Alone, and among all the optional inputs, without which an attribute may mean nothing.
void add_pair(Planner& planner, const Claim& one, const Claim& other) {
  planner.on_bases(1, [&](const Base& base) {
    const MaybeProblem sized = planner.small(base);
    MaybeProblem pair;
    for (const MaybeProblem& start : {planner.plain(sized), sized}) {
      if (!pair) pair = planner.with(planner.with(start, one), other);
      if (!pair) pair = planner.with(planner.with(start, other), one);
    }
    if (!pair) return false;
    planner.add_brief(pair);
    for (const Claim& claim : planner.claims()) {
      if (claim.kind != Claim::Kind::operand) continue;
      if (MaybeProblem more = planner.with(pair, claim)) pair = std::move(more);
    }
    planner.add_brief(pair);
    return true;
  });
}

/// Zero has paths of its own, and may mean that an operand is not to be read.
void add_zero_factor(Planner& planner, const AicfAttrDesc& field) {
  const Edit zero = [&](Draft draft) { return with_attribute(std::move(draft), field, "0"); };
  for (const Claim& claim : planner.claims()) {
    const Base& base = planner.next_usual();
    MaybeProblem problem = planner.with(planner.plain(planner.small(base)), claim);
    if (claim.kind == Claim::Kind::operand) {
      planner.add(planner.edited(problem, zero), DataKind::unread);
      problem = planner.with(planner.plain(planner.aligned(base)), claim);
    } else {
      problem = planner.with_some_claims(problem, 2);
    }
    planner.add_brief(planner.edited(problem, zero), DataKind::unread);
  }
  planner.add(planner.edited(planner.small(planner.next_usual()), zero));
}

/// What chooses a kernel's formula: an enum value, or a dtype that an attribute names.
std::vector<Edit> formulas_of(const Planner& planner) {
  std::vector<Edit> formulas{std::identity()};
  for (const core::Op::Attribute& attribute : planner.op().attributes()) {
    const AicfAttrDesc* field = attribute.descriptor;
    if (field->type != AICF_ATTR_ENUM && field->type != AICF_ATTR_DTYPE) continue;
    for (const std::string& value : values_to_try(*field)) {
      formulas.emplace_back(
          [=](Draft draft) { return with_attribute(std::move(draft), *field, value); });
    }
  }
  return formulas;
}

/// A problem that has this operand, at ragged or at aligned lengths.
MaybeProblem with_operand(Planner& planner, const Base& base, size_t slot, bool aligned) {
  MaybeProblem problem = aligned ? planner.aligned(base) : planner.small(base);
  for (const Claim& claim : planner.claims()) {
    if (claim.kind == Claim::Kind::operand && claim.index == slot) {
      problem = planner.with(problem, claim);
    }
  }
  return problem && problem->operand(slot) ? problem : std::nullopt;
}

void add_layouts_of(Planner& planner, size_t slot) {
  for (const bool aligned : {false, true}) {
    std::vector<core::Problem> problems;
    const auto collect = [&](const Base& base) {
      const MaybeProblem problem = with_operand(planner, base, slot, aligned);
      if (problem) problems.push_back(*problem);
      return problem.has_value();
    };
    collect(planner.next_usual());
    planner.on_bases(3, collect);
    size_t turn = 0;
    const auto add_edited = [&](const Edit& edit, bool brief) {
      for (size_t tries = 0; tries < problems.size(); ++tries) {
        const core::Problem& before = problems[turn++ % problems.size()];
        const MaybeProblem after = planner.edited(before, edit);
        if (!after || after->operand(slot) == before.operand(slot)) continue;
        if (brief ? planner.add_brief(after) : planner.add(after)) return;
      }
    };
    for (const Twist twist : kTwists) add_edited(twisting(slot, twist), aligned);
    for (int64_t bytes = 1; bytes < AICF_MAX_ALIGNMENT; bytes *= 2) {
      turn = 0;  // the usual base is the likeliest to take a vector path
      add_edited(on_operand(slot, [=](TensorSpec spec) { return shifted(std::move(spec), bytes); }),
                 true);
    }
  }
}

/// Ranks from 0 up, and each input broadcast along each of its dimensions, in place too.
void add_ranks_and_broadcasts(Planner& planner) {
  const auto add = [&](const MaybeProblem& problem) {
    for (const Claim& claim : planner.claims()) {
      if (claim.kind != Claim::Kind::in_place) continue;
      for (size_t way = 0; way < claim.ways(planner.op()); ++way) {
        planner.add_brief(planner.with(problem, claim, way));
      }
    }
    planner.add_brief(problem);
    planner.add_brief(planner.with_some_claims(problem, 1));
  };
  const Base& base = planner.next_usual();
  MaybeProblem higher = planner.plain(planner.sized(base, Lengths(base.stretches.size(), 7), 1e6));
  MaybeProblem lower = higher;
  for (const int64_t length : {3, 2, 1, 2, 2}) {
    add(planner.edited(higher, [&](Draft draft) { return with_batch(std::move(draft), 5, true); }));
    for (size_t input = 0; higher && length != 1 && input < higher->inputs().size(); ++input) {
      const size_t rank = higher->inputs()[input] ? higher->inputs()[input]->shape.size() : 0;
      for (size_t dim = 0; dim <= rank && rank != 0 && rank <= 4; ++dim) {
        add(planner.edited(higher, on_operand(input, [=](TensorSpec spec) {
                             return narrowed(std::move(spec), dim);
                           })));
      }
    }
    higher = planner.edited(
        higher, [&](Draft draft) { return with_batch(std::move(draft), length, false); });
    lower = planner.edited(lower, without_batch);
    add(higher);
    add(lower);
  }
  add(planner.edited(planner.small(base), as_scalars));
  add(planner.edited(planner.small(base), with_one_input_twice));
}

Draft random_edit(Planner& planner, Draft draft) {
  base::Random& random = planner.random();
  std::vector<TensorSpec*> operands = own_operands(draft);
  std::erase(operands, nullptr);
  TensorSpec& operand = *random.pick(operands);
  switch (random.below(8)) {
    case 0: return with_dtype(std::move(draft), AICF_F64 + random.below(AICF_BF16));
    case 1: return with_batch(std::move(draft), random.between(2, 3), random.one_in(3));
    case 2: operand = narrowed(operand, random.below(operand.shape.size() + 1)); break;
    case 3: operand = shifted(operand, int64_t{1} << random.below(8)); break;
    case 4: operand = twisted(operand, Twist::transposed); break;
    default: operand = twisted(operand, random.pick(kTwists));
  }
  return draft;
}

MaybeProblem mixed_problem(Planner& planner, double limit) {
  base::Random& random = planner.random();
  const Base& base = random.pick(planner.bases());
  const int64_t multiple = random.one_in(2) ? 1 : int64_t{4} << random.below(4);
  Lengths lengths;
  for (const Stretch& stretch : base.stretches) {
    const double span = std::min(static_cast<double>(stretch.longest) / stretch.shortest, 3000.0);
    const auto length = std::llround(stretch.shortest * std::pow(span, random.fraction()));
    lengths.push_back(random.one_in(8) ? 1 : base::round_up(length, multiple));
  }
  MaybeProblem problem = planner.sized(base, lengths, limit);
  if (random.one_in(2)) problem = planner.plain(problem);
  for (int round = 0; round < 2; ++round) {
    for (int edits = random.below(3); edits > 0; --edits) {
      const auto edit = [&](Draft draft) { return random_edit(planner, std::move(draft)); };
      if (MaybeProblem edited = planner.edited(problem, edit)) problem = std::move(edited);
    }
    if (round == 0) problem = planner.with_some_claims(problem, 2);
  }
  return problem;
}

}  // namespace

void add_claim_cases(Planner& planner) {
  const std::span<const Claim> claims = planner.claims();
  for (const Claim& claim : claims) add_single_claim(planner, claim);
  for (size_t one = 0; one < claims.size(); ++one) {
    for (const Claim& other : claims.subspan(one + 1)) {
      if (!claims[one].excludes(other)) add_pair(planner, claims[one], other);
    }
  }
  for (const AicfAttrDesc* factor : planner.factors()) add_zero_factor(planner, *factor);
}

void add_data_cases(Planner& planner) {
  for (const Base& base : planner.bases()) planner.add_brief(base.problem, DataKind::special);
  for (const DataKind kind : planner.data_kinds()) {
    planner.on_bases(1, [&](const Base& base) { return planner.add(base.problem, kind); });
    planner.add_brief(planner.aligned(planner.next_usual()), kind);
  }

  // Each kind of data for each formula in each dtype, or a fair share of those.
  const std::vector<Base> bases = one_for_each_dtype(planner);
  const std::vector<Edit> formulas = formulas_of(planner);
  std::vector<std::tuple<const Base*, const Edit*, DataKind>> cells;
  for (const Base& base : bases) {
    std::set<std::string> known;
    for (const Edit& formula : formulas) {
      const MaybeProblem problem = planner.edited(planner.plain(base.problem), formula);
      if (!problem || !known.insert(text_of(*problem)).second) continue;
      for (const DataKind kind : planner.data_kinds()) {
        // Rounding goes wrong in one pair of dtypes at a time, so these are never left out.
        const bool always = kind == DataKind::ties || kind == DataKind::nans;
        if (always)
          planner.add_brief(planner.edited(planner.plain(planner.small(base)), formula), kind);
        cells.emplace_back(&base, &formula, kind);
      }
    }
  }
  const size_t count = std::clamp(2 * cells.size(), kFewestDataCases, kMostDataCases);
  for (size_t done = 0; done < count && !cells.empty(); ++done) {
    const size_t next = done % cells.size();
    std::swap(cells[next], cells[next + planner.random().below(cells.size() - next)]);
    const auto& [base, formula, kind] = cells[next];
    MaybeProblem problem = planner.plain(planner.small(*base));
    if (done >= cells.size()) {  // a later round, on any base and among other claims
      const auto retype = [&](Draft draft) {
        return with_dtype(std::move(draft), first_dtype(std::get<0>(cells[next])->problem));
      };
      const MaybeProblem other = planner.small(planner.random().pick(planner.bases()));
      problem = planner.with_some_claims(planner.edited(other, retype), 2);
    }
    planner.add_brief(planner.edited(problem, *formula), kind);
  }
}

void add_layout_cases(Planner& planner) {
  for (size_t slot = 0; slot < planner.op().operand_count(); ++slot) add_layouts_of(planner, slot);
  // A kernel may test only that its operands are alike.
  const auto add_for_all = [&](const std::function<TensorSpec(TensorSpec)>& change) {
    const Base& base = planner.next_usual();
    for (const MaybeProblem& problem : {planner.small(base), planner.aligned(base)}) {
      planner.add_brief(planner.edited(
          problem, [&](Draft draft) { return with_each_operand(std::move(draft), change); }));
    }
  };
  for (const Twist twist : kTwists) {
    add_for_all([=](TensorSpec spec) { return twisted(std::move(spec), twist); });
  }
  for (int64_t bytes = 2; bytes < AICF_MAX_ALIGNMENT; bytes *= 2) {
    add_for_all([=](TensorSpec spec) { return shifted(std::move(spec), bytes); });
  }
  add_ranks_and_broadcasts(planner);
}

void add_mixed_cases(Planner& planner) {
  base::Random& random = planner.random();
  const auto data = [&] {
    return random.one_in(3) ? random.pick(planner.data_kinds()) : DataKind::noise;
  };
  for (int count = 0; count < kMixedCases + kBriefMixedCases; ++count) {
    const bool brief = count >= kMixedCases;
    const MaybeProblem problem = mixed_problem(planner, brief ? kSmallCost : kOrdinaryCost / 3);
    brief ? planner.add_brief(problem, data()) : planner.add(problem, data());
  }
}

}  // namespace aicf::harness
