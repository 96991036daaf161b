#include "harness/check/axes.hpp"

#include <aicf/base/match.hpp>
#include <aicf/base/portable.hpp>
#include <bit>

#include "harness/check/arrangement.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;
using Places = std::vector<Axis::Place>;

/// For a length that only the input that is being added has.
constexpr int64_t kNewLength = 3;

void set_length(Draft& draft, size_t input, size_t dim, int64_t length) {
  TensorSpec& spec = *draft.inputs[input];
  std::vector<int64_t> shape = spec.shape;
  shape[dim] = length;
  spec = reshaped(spec, shape);
}

/// A draft's inputs under a signature. It does not follow later edits.
class DraftMatch {
 public:
  DraftMatch(Draft draft, const core::Op& op)
      : draft_(std::move(draft)),
        frame_(op, draft_, core::Device::cpu()),
        match_(*op.signature(), frame_.call()) {}
  const base::Match* operator->() const { return &match_; }

 private:
  Draft draft_;
  core::CallFrame frame_;
  base::Match match_;
};

Axis axis_of(const base::Match::Binding& binding, const Draft& draft) {
  Axis axis;
  for (const base::Match::Place& place : binding.places) {
    const TensorSpec& spec = *draft.inputs[place.input];
    if (spec.same_as.empty() && spec.shape[place.dim] == binding.value) {
      axis.places.push_back({place.input, place.dim});
    }
  }
  return axis;
}

std::vector<Axis> axes_by_signature(const core::Problem& problem) {
  const base::Signature& signature = *problem.op().signature();
  const DraftMatch match(problem.bound(), problem.op());
  std::vector<base::Match::Binding> bindings(match->batch().begin(), match->batch().end());
  for (size_t name = 0; name < signature.names.size(); ++name) {
    if (signature.names[name].kind == base::Signature::Name::Kind::kLength)
      bindings.push_back(match->name(name));
  }
  std::vector<Axis> axes;
  for (const base::Match::Binding& binding : bindings) {
    Axis axis = axis_of(binding, problem.bound());
    if (binding.value <= 1 || axis.places.empty()) continue;
    // The signature leaves the shapes of these to `infer`, so they follow by their lengths.
    for (size_t input = 0; input < signature.input_count; ++input) {
      const auto& spec = problem.inputs()[input];
      for (size_t dim = 0;
           spec && signature.operands[input].has_any_shape && dim < spec->shape.size(); ++dim) {
        const auto is_valid = [&] {
          return settle(axis.with_length(problem.bound(), 2 * *binding.value), problem);
        };
        if (spec->shape[dim] != binding.value || is_valid()) continue;
        axis.places.push_back({input, dim});
        if (!is_valid()) axis.places.pop_back();
      }
    }
    axes.push_back(std::move(axis));
  }
  return axes;
}

/// Those that have this length, or with `divisors` those that have a smaller one that divides it.
Places places_of_length(const Draft& draft, int64_t length, bool divisors) {
  Places places;
  for (size_t input = 0; input < draft.inputs.size(); ++input) {
    const std::optional<TensorSpec>& spec = draft.inputs[input];
    for (size_t dim = 0; spec && spec->same_as.empty() && dim < spec->shape.size(); ++dim) {
      const int64_t own = spec->shape[dim];
      if (own > 0 && length % own == 0 && (own != length) == divisors)
        places.push_back({input, dim, length / own});
    }
  }
  return places;
}

/// The fewest of `places` that can change together, the first among them.
std::optional<Axis> smallest_axis(const core::Problem& problem, const Places& places,
                                  int64_t length) {
  constexpr size_t kMostPlaces = 10;  // every subset is tried
  const auto valid = [&](const Axis& axis) {
    return settle(axis.with_length(problem.bound(), 2 * length), problem).has_value();
  };
  for (size_t size = 1; size < places.size() && places.size() <= kMostPlaces; ++size) {
    for (unsigned subset = 1; subset < 1U << places.size(); subset += 2) {
      if (static_cast<size_t>(std::popcount(subset)) != size) continue;
      Axis axis;
      for (size_t place = 0; place < places.size(); ++place) {
        if ((subset >> place & 1) != 0) axis.places.push_back(places[place]);
      }
      if (valid(axis)) return axis;
    }
  }
  const Axis all{places};
  return valid(all) ? std::optional(all) : std::nullopt;
}

std::vector<Axis> axes_by_trial(const core::Problem& problem) {
  std::vector<int64_t> lengths;
  for (const auto& input : problem.inputs()) {
    if (!input) continue;
    for (const int64_t length : input->shape) {
      if (length > 1 && std::ranges::count(lengths, length) == 0) lengths.push_back(length);
    }
  }
  std::vector<Axis> axes;
  for (const int64_t length : lengths) {
    for (Places places = places_of_length(problem.bound(), length, false); !places.empty();) {
      std::optional<Axis> axis = smallest_axis(problem, places, length);
      if (!axis) {
        Places related = places;
        std::ranges::copy(places_of_length(problem.bound(), length, true),
                          std::back_inserter(related));
        if (related != places) axis = smallest_axis(problem, related, length);
      }
      if (!axis) {
        places.erase(places.begin());
        continue;
      }
      std::erase_if(places, [&](auto place) { return std::ranges::count(axis->places, place); });
      axes.push_back(*axis);
    }
  }
  return axes;
}

bool is_outer(const Axis& axis, const core::Problem& problem) {
  return std::ranges::none_of(axis.places, [&](const Axis::Place& place) {
    const uint32_t flags = problem.op().inputs()[place.input]->flags;
    return (flags & (AICF_OPERAND_OPTIONAL | AICF_OPERAND_INDEX)) == 0 &&
           place.dim + 2 >= problem.inputs()[place.input]->shape.size();
  });
}

/// "a % b == 0" has a and b as the operands of this. Null for any other condition.
const base::Expression* remainder_in(const base::Expression& condition) {
  using Kind = base::Expression::Kind;
  const bool is_zero = condition.kind == Kind::kEqual && condition.operands[1].text == "0";
  return is_zero && condition.operands[0].kind == Kind::kRemainder ? condition.operands.data()
                                                                   : nullptr;
}

bool has_formula(const base::Signature& signature) {
  using Name = base::Signature::Name;
  for (const auto& input : std::span(signature.operands).first(signature.input_count)) {
    for (const auto& [value, may_be_one] : input.lengths) {
      if (value.kind != base::Expression::Kind::kName ||
          signature.names[value.number].kind != Name::Kind::kLength) {
        return true;
      }
    }
  }
  return false;
}

}  // namespace

int64_t Axis::length_in(const Draft& draft) const {
  return draft.inputs[places[0].input]->shape[places[0].dim];
}

Draft Axis::with_length(Draft draft, int64_t length) const {
  for (const Place& place : places) {
    set_length(draft, place.input, place.dim, base::ceil_div(length, place.divisor));
  }
  return draft;
}

std::vector<Axis> axes_of(const core::Problem& problem) {
  std::vector<Axis> axes =
      problem.op().signature() != nullptr ? axes_by_signature(problem) : axes_by_trial(problem);
  for (Axis& axis : axes) axis.is_outer = is_outer(axis, problem);
  return axes;
}

Draft with_dependent_lengths(Draft draft, const core::Op& op) try {
  const base::Signature* signature = op.signature();
  if (signature == nullptr) return draft;
  for (const auto& condition : signature->conditions) {
    const base::Expression* remainder = remainder_in(condition.holds);
    if (remainder == nullptr) continue;
    const DraftMatch match(draft, op);
    const base::Value divisor = match->evaluate(remainder->operands[1]);
    if (!match->is_free(remainder->operands[0]) || !(divisor > 0)) continue;
    const base::Match::Binding& binding = match->name(remainder->operands[0].number);
    draft = axis_of(binding, draft).with_length(draft, base::round_up(*binding.value, *divisor));
  }
  if (!has_formula(*signature)) return draft;

  const DraftMatch match(draft, op);
  for (size_t input = 0; input < signature->input_count; ++input) {
    const auto& lengths = signature->operands[input].lengths;
    const size_t rank = draft.inputs[input] ? draft.inputs[input]->shape.size() : 0;
    for (size_t from_end = 1; from_end <= std::min(rank, lengths.size()); ++from_end) {
      const auto& [formula, may_be_one] = lengths[lengths.size() - from_end];
      const bool is_broadcast = may_be_one && draft.inputs[input]->shape[rank - from_end] == 1;
      if (is_broadcast || match->is_free(match->chosen(formula))) continue;
      if (const base::Value length = match->evaluate(formula); length >= 0) {
        set_length(draft, input, rank - from_end, *length);
      }
    }
  }
  return draft;
} catch (const base::Error&) {  // its lengths overflow, which `infer` will say too
  return draft;
}

std::optional<OperandPattern> pattern_of(const core::Problem& problem, size_t input) {
  const base::Signature* signature = problem.op().signature();
  if (signature == nullptr || signature->operands[input].has_any_shape) return std::nullopt;
  const base::Signature::Operand& operand = signature->operands[input];
  const DraftMatch match(problem.bound(), problem.op());
  OperandPattern pattern{match->shape_of(operand), {}, operand.broadcasts};
  for (size_t from_end = 1; from_end <= operand.lengths.size(); ++from_end) {
    const base::Expression& length =
        match->chosen(operand.lengths[operand.lengths.size() - from_end].value);
    if (match->is_free(length) && match->name(length.number).places.empty()) {
      pattern.shape[pattern.shape.size() - from_end] = kNewLength;
    }
  }
  for (AicfDtype dtype = AICF_F64; base::dtype_bits(dtype) != 0; ++dtype) {
    if (base::has_dtype(operand.dtypes, dtype)) pattern.dtypes.push_back(dtype);
  }
  return pattern;
}

}  // namespace aicf::harness
