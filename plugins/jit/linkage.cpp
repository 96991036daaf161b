#include "linkage.hpp"

namespace aicf::jit {
namespace {

template <class T>
T field_at(const sdk::Call& call, size_t offset) {
  T value{};
  std::memcpy(&value, static_cast<const char*>(call.raw().attr) + offset, sizeof value);
  return value;
}

Names values_of(const AicfAttrDesc& field) {
  if (field.type != AICF_ATTR_ENUM) return {};
  return {field.enum_names, field.enum_names + field.num_enum_names};
}

size_t position_of(const std::string& name, const Names& names) {
  return std::ranges::find(names, name) - names.begin();
}

class Linker {
 public:
  Linker(const Description& description, const AicfOpDesc& op)
      : d_(description), op_(op), fields_(op.attrs, op.num_attrs) {
    for (const AicfAttrDesc* field : fields_) field_names_.emplace_back(field->name);
  }

  Linkage link() {
    try {
      link_operands(false);
      link_operands(true);
      for (const Use& use : d_.uses) link_name(use);
      for (const Claim& claim : d_.claims) check_claim(claim);
    } catch (const sdk::Error& error) {
      reject(*place_, error.what());
    }
    return std::move(result_);
  }

 private:
  void link_operands(bool outputs) {
    const char* role = outputs ? "output" : "input";
    Names names;
    Names missing;
    for (const AicfOperandDesc* operand : std::span(op_.operands, op_.num_operands)) {
      if ((operand->role == AICF_ROLE_OUT) != outputs) continue;
      names.emplace_back(operand->name);
      if ((operand->flags & AICF_OPERAND_OPTIONAL) == 0) missing.emplace_back(operand->name);
    }
    const Names required = missing;
    std::vector<const Operand*> listed;
    bool by_name = true;
    for (const Operand& operand : d_.operands) {
      if (operand.output != outputs) continue;
      listed.push_back(&operand);
      std::erase(missing, operand.name);
      by_name = by_name && position_of(operand.name, names) < names.size();
    }
    by_name = d_.is_built_in || (by_name && missing.empty());

    for (size_t position = 0; position < listed.size(); ++position) {
      const Operand& operand = *listed[position];
      place_ = &operand.place;
      const size_t slot =
          by_name ? choose(operand.name, names, cat(role, " of ", op_.name)) : position;
      if (slot >= names.size() && !operand.optional) {
        reject("it is not among the ", role, "s of ", op_.name,
               names.empty() ? ", which has none" : ": ", join(names, ", "));
      }
      if (d_.is_built_in && operand.optional && std::ranges::count(required, operand.name) != 0) {
        reject("the op does not make it optional");
      }
      const size_t named = position_of(operand.name, names);
      if (named != slot && std::max(named, slot) < names.size()) {
        result_.doubts.push_back(cat(*place_, "it stands for ", names[slot],
                                     " by its position, as ", "the list does not name ",
                                     join(required, ", ")));
      }
      if (operand.format != AICF_FORMAT_STRIDED) check_format(cat(operand.format), slot);
      result_.slots.push_back(static_cast<uint32_t>(slot));
    }
    place_ = outputs ? &d_.outputs_place : &d_.inputs_place;
    if (by_name && !missing.empty()) {
      reject(op_.name, "'s ", role, " ", quote(missing[0]), " is missing");
    }
  }

  /// An op may also have formats that it does not describe, unless it is built in.
  void check_format(std::string_view id, std::optional<size_t> input = {}) const {
    Names ids;
    for (const AicfFormatDesc* format : std::span(op_.formats, op_.num_formats)) {
      if (!input || format->input == input) ids.push_back(cat(format->id));
    }
    if (d_.is_built_in) choose(id, ids, "format");
  }

  void link_name(const Use& use) {
    place_ = &use.place;
    const size_t index = position_of(use.name, field_names_);
    const AicfAttrDesc* field = index < fields_.size() ? fields_[index] : nullptr;
    const bool is_float = field != nullptr && field->type == AICF_ATTR_FLOAT;
    const bool takes_float = is_float && use.kind == Use::Kind::kFloatArgument;
    if (d_.integers.contains(use.name) && !(takes_float && d_.is_built_in)) return;
    if (field == nullptr) return link_enum_value(use.name);

    if (is_float && !takes_float) {
      reject(use.name, " is a float; pass it as f32(", use.name, ") or f64(", use.name, ")");
    }
    if (field->type == AICF_ATTR_INT_LIST) reject(use.name, " is a list; pass \"attributes\"");
    // A problem says whether such an attribute is at its default, and all of a bool or an enum.
    const bool read_at_launch = (field->flags & AICF_ATTR_RUNTIME) != 0 &&
                                field->type != AICF_ATTR_BOOL && field->type != AICF_ATTR_ENUM;
    if (read_at_launch && use.kind == Use::Kind::kProblem) {
      reject(use.name, " is a run-time attribute, which only a number in 'arguments' may use");
    }
    result_.attributes[use.name] = {field->type, field->offset, use.name == "axis", read_at_launch};
  }

  void link_enum_value(const std::string& name) {
    for (const AicfAttrDesc* field : fields_) {
      const Names values = values_of(*field);
      const auto value = static_cast<int64_t>(position_of(name, values));
      if (value < std::ssize(values) &&
          result_.enum_values.emplace(name, value).first->second != value) {
        reject(quote(name), " has different values in two enums of ", op_.name, "; write a number");
      }
    }
    if (result_.enum_values.contains(name)) return;
    if (std::ranges::count(d_.operands, name, &Operand::name) != 0) {
      reject(quote(name), " is an operand, and no integer");
    }
    Names known = integers_of(op_);
    known.insert(known.end(), field_names_.begin(), field_names_.end());
    known.insert(known.end(), d_.integers.begin(), d_.integers.end());
    for (const Operand& operand : d_.operands) known.push_back(operand.name);
    std::ranges::sort(known);
    known.erase(std::unique(known.begin(), known.end()), known.end());
    std::erase_if(known, [&](auto& other) { return other.ends_with(')') != name.ends_with(')'); });
    choose(name, known, "name");
  }

  /// Another build of a plugin's op may have what this one lacks.
  void check_claim(const Claim& claim) {
    place_ = &claim.place;
    try {
      for (const std::string_view word : split(claim.text, ' ')) check_word(word);
    } catch (const sdk::Error& error) {
      if (d_.is_built_in) throw;
      result_.doubts.push_back(claim.place + error.what());
    }
  }

  void check_word(std::string_view word) const {
    const std::string name(word.substr(0, word.find('=')));
    std::vector<std::string_view> values;
    if (name != word) values = split(word.substr(name.size() + 1), '|');
    if (name == "format" && position_of(name, field_names_) == fields_.size()) {
      for (const std::string_view id : values) check_format(id);
      return;
    }
    for (const AicfOperandDesc* operand : std::span(op_.operands, op_.num_operands)) {
      if (!d_.is_built_in && word == operand->name) return;  // it may be listed by position
    }
    const Names choices =
        values_of(*fields_[choose(name, field_names_, cat("attribute of ", op_.name))]);
    if (choices.empty() && !values.empty()) reject("only an enum lists values; use 'requires'");
    if (!choices.empty() && values.empty()) {
      reject("list its values, as in ", name, "=", choices.back());
    }
    for (const std::string_view value : values) choose(value, choices, name);
  }

  const Description& d_;
  const AicfOpDesc& op_;
  std::span<const AicfAttrDesc* const> fields_;
  Names field_names_;
  const std::string* place_ = nullptr;
  Linkage result_;
};

}  // namespace

int64_t Attribute::integer(const sdk::Call& call) const {
  if (type != AICF_ATTR_INT) return field_at<int32_t>(call, offset);
  const auto value = field_at<int64_t>(call, offset);
  if (!is_axis) return value;
  if (value == AICF_ABSENT) return 0;
  const TensorDesc* first = call.optional_input(0);
  return value < 0 ? value : value - std::max(first != nullptr ? first->ndim : 0, 1);
}

double Attribute::real(const sdk::Call& call) const { return field_at<double>(call, offset); }

Linkage link(const Description& description, const AicfOpDesc& op) {
  return Linker(description, op).link();
}

Names integers_of(const AicfOpDesc& op) {
  Names names;
  for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
    if (field->type != AICF_ATTR_FLOAT) names.emplace_back(field->name);
    for (const std::string& value : values_of(*field)) names.push_back(value);
  }
  return names;
}

}  // namespace aicf::jit
