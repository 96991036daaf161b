#include "harness/check/claims.hpp"

#include <algorithm>

#include "harness/check/arrangement.hpp"
#include "harness/check/axes.hpp"

namespace aicf::harness {
namespace {

using formats::TensorSpec;

constexpr std::string_view kFormatWord = "format=";

/// The shapes that an optional input may have, by the dimensions that it shares with another
/// operand, counted from the end: "201" is [that one's last but one, 1, its last]. "*" is all.
constexpr std::array<std::string_view, 10> kShapeRules{"*", "1", "21", "20",  "01",
                                                       "2", "0", "",   "301", "300"};
/// Each applies to the signature's shape, in up to six of its dtypes. Where that says nothing, it
/// takes its shape from the output or the first input, and its dtype from one of them or f32.
constexpr size_t kOperandForms = kShapeRules.size() * 2 * 3;

std::optional<std::vector<int64_t>> shape_by(std::string_view rule,
                                             const std::vector<int64_t>& model) {
  if (rule == "*") return model;
  std::vector<int64_t> shape;
  for (const char digit : rule) {
    const auto from_end = static_cast<size_t>(digit - '0');
    if (from_end > model.size()) return std::nullopt;
    shape.push_back(from_end == 0 ? 1 : model[model.size() - from_end]);
  }
  return shape;
}

std::optional<TensorSpec> operand_form(const core::Problem& problem, size_t input, size_t form) {
  const std::string_view rule = kShapeRules[form % kShapeRules.size()];
  form /= kShapeRules.size();
  if (const std::optional<OperandPattern> pattern = pattern_of(problem, input)) {
    const auto shape =
        pattern->broadcasts || rule == "*" ? shape_by(rule, pattern->shape) : std::nullopt;
    if (!shape || form >= pattern->dtypes.size()) return std::nullopt;
    return formats::dense_spec(pattern->dtypes[form], *shape);
  }

  if (problem.outputs().empty() || !problem.inputs()[0]) return std::nullopt;
  const TensorSpec& out = *problem.outputs()[0];
  const TensorSpec& first = *problem.inputs()[0];
  const std::array<AicfDtype, 3> dtypes{out.dtype, first.dtype, AICF_F32};
  const auto* dtype = dtypes.begin() + form % 3;
  const bool like_first = form / 3 != 0;
  if (std::ranges::find(dtypes, *dtype) != dtype || (like_first && first.shape == out.shape)) {
    return std::nullopt;  // an earlier form is the same
  }
  const auto shape = shape_by(rule, like_first ? first.shape : out.shape);
  return shape ? std::optional(formats::dense_spec(*dtype, *shape)) : std::nullopt;
}

/// Zero is left out, since as a factor it would hide whatever else the case uses.
std::vector<std::string> telling_values(const AicfAttrDesc& field) {
  std::vector<std::string> values = values_to_try(field);
  if (field.type == AICF_ATTR_FLOAT) std::erase(values, "0");
  return values;
}

bool has_flag(const AicfOperandDesc& operand, uint32_t flag) { return (operand.flags & flag) != 0; }

/// Every attribute, enum value and optional input that a variant of the op could claim.
std::vector<Claim> options_of(const core::Op& op) {
  std::vector<Claim> options;
  for (size_t index = 0; index < op.attributes().size(); ++index) {
    const AicfAttrDesc& field = *op.attributes()[index].descriptor;
    if (field.type != AICF_ATTR_ENUM) {
      options.push_back({Claim::Kind::attribute, field.name, index});
      continue;
    }
    for (const std::string& value : values_to_try(field)) {
      if (value == formats::attribute_value(field, op.default_attr().data())) continue;
      options.push_back({Claim::Kind::enum_value, field.name + ("=" + value), index});
    }
  }
  for (size_t index = 0; index < op.inputs().size(); ++index) {
    if (!has_flag(*op.inputs()[index], AICF_OPERAND_OPTIONAL)) continue;
    options.push_back({Claim::Kind::operand, op.inputs()[index]->name, index});
  }
  return options;
}

std::string_view value_in(std::string_view word) { return word.substr(word.find('=') + 1); }

}  // namespace

bool Claim::is_used_by(const core::Problem& problem) const {
  const core::Op& op = problem.op();
  switch (kind) {
    case Kind::attribute: return !op.is_default(op.attributes()[index], problem.attr());
    case Kind::enum_value:
      return formats::attribute_value(*op.attributes()[index].descriptor, problem.attr()) ==
             value_in(name);
    case Kind::operand: return problem.inputs()[index].has_value();
    case Kind::in_place: return problem.aliased_inputs() != 0;
    case Kind::format: break;
  }
  for (size_t slot = 0; slot < op.operand_count(); ++slot) {
    const std::optional<TensorSpec>& spec = problem.operand(slot);
    if (spec && std::to_string(spec->format) == value_in(name)) return true;
  }
  return false;
}

bool Claim::excludes(const Claim& other) const {
  return kind == other.kind && index == other.index;
}

size_t Claim::ways(const core::Op& op) const {
  switch (kind) {
    case Kind::attribute: return telling_values(*op.attributes()[index].descriptor).size();
    case Kind::enum_value: return 1;
    case Kind::operand: return kOperandForms;
    case Kind::in_place: return op.inputs().size() * op.outputs().size();
    default: return op.inputs().size();
  }
}

std::optional<core::Problem> Claim::added_to(const core::Problem& problem, size_t way) const {
  const core::Op& op = problem.op();
  Draft draft = problem.bound();
  const auto put = [&](size_t input, TensorSpec spec) {
    spec.name = op.inputs()[input]->name;
    draft.inputs[input] = std::move(spec);
  };
  if (kind == Kind::operand) {
    std::optional<TensorSpec> spec = operand_form(problem, index, way);
    if (!spec) return std::nullopt;
    put(index, std::move(*spec));
  } else if (kind == Kind::format) {  // only a sample knows a format that the op does not describe
    const auto format =
        static_cast<uint32_t>(std::strtoul(name.c_str() + kFormatWord.size(), nullptr, 10));
    if (!draft.inputs[way] || formats::find_format(op.descriptor(), way, format) == nullptr)
      return std::nullopt;
    put(way, densified(*draft.inputs[way]));
    draft.inputs[way]->format = format;
  } else if (kind == Kind::in_place) {
    const size_t input = way % op.inputs().size();
    const AicfOperandDesc& operand = *op.inputs()[input];
    TensorSpec& output = *draft.outputs[way / op.inputs().size()];
    if (!has_flag(operand, AICF_OPERAND_MAY_ALIAS) || !output.same_as.empty()) return std::nullopt;
    if (has_flag(operand, AICF_OPERAND_OPTIONAL)) put(input, output);
    output.same_as = operand.name;
  } else {
    const AicfAttrDesc& field = *op.attributes()[index].descriptor;
    const std::string value(kind == Kind::enum_value ? value_in(name) : telling_values(field)[way]);
    draft = with_attribute(std::move(draft), field, value);
  }
  std::optional<core::Problem> added = settle(std::move(draft), problem);
  return added && is_used_by(*added) ? std::move(added) : std::nullopt;
}

Draft Claim::removed_from(Draft draft, const core::Op& op) const {
  if (kind == Kind::in_place) return out_of_place(std::move(draft));
  if (kind == Kind::operand) draft.inputs[index].reset();
  for (size_t input = 0; kind == Kind::format && input < draft.inputs.size(); ++input) {
    auto& spec = draft.inputs[input];
    if (spec && formats::find_format(op.descriptor(), input, spec->format) != nullptr)
      spec->format = AICF_FORMAT_STRIDED;
  }
  if (kind != Kind::attribute && kind != Kind::enum_value) return draft;
  const AicfAttrDesc& field = *op.attributes()[index].descriptor;
  return with_attribute(std::move(draft), field,
                        formats::attribute_value(field, op.default_attr().data()));
}

std::vector<Claim> claims_of(const core::LoadedVariant& variant, const core::Op& op) {
  const auto understands = [&](const std::string& word) {
    return std::ranges::count(variant.understood(), word) != 0;
  };
  std::vector<Claim> claims = options_of(op);
  std::erase_if(claims, [&](const Claim& claim) { return !understands(claim.name); });
  for (const std::string& word : variant.understood()) {
    if (word.starts_with(kFormatWord)) claims.push_back({Claim::Kind::format, word, claims.size()});
  }
  const bool can_alias = std::ranges::any_of(op.inputs(), [&](const AicfOperandDesc* input) {
    return has_flag(*input, AICF_OPERAND_MAY_ALIAS) &&
           (!has_flag(*input, AICF_OPERAND_OPTIONAL) || understands(input->name));
  });
  if (can_alias && variant.has_flag(AICF_VARIANT_IN_PLACE)) {
    claims.push_back({Claim::Kind::in_place, "in place"});
  }
  return claims;
}

Draft within_claims(const core::Problem& problem, std::span<const Claim> claims) {
  Draft draft = problem.bound();
  for (const Claim& option : options_of(problem.op())) {
    if (option.is_used_by(problem) && std::ranges::count(claims, option.name, &Claim::name) == 0) {
      draft = option.removed_from(std::move(draft), problem.op());
    }
  }
  return draft;
}

Coverage coverage_of(std::span<const Claim> claims,
                     std::span<const core::Problem* const> problems) {
  std::vector<std::vector<size_t>> users(claims.size());
  Coverage coverage;
  for (size_t one = 0; one < claims.size(); ++one) {
    for (size_t index = 0; index < problems.size(); ++index) {
      if (claims[one].is_used_by(*problems[index])) users[one].push_back(index);
    }
    coverage.claims.push_back({{claims[one].name}, users[one].size()});
    for (size_t other = 0; other < one; ++other) {
      if (claims[one].excludes(claims[other])) continue;
      std::vector<size_t> both;
      std::ranges::set_intersection(users[one], users[other], std::back_inserter(both));
      coverage.pairs.push_back({{claims[other].name, claims[one].name}, both.size()});
    }
  }
  return coverage;
}

}  // namespace aicf::harness
