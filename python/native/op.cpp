#include "python/native/op.hpp"

#include <cmath>

namespace aicf::python {
namespace {

template <class Items, class Convert>
nb::tuple tuple_from(const Items& items, const Convert& convert) {
  nb::list converted;
  for (const auto& item : items) converted.append(convert(item));
  return tuple_of(converted);
}

}  // namespace

Op::Op(OpDescription described) : OpDescription(std::move(described)) {
  if (!signature.empty()) signature_ = base::Signature::parse(signature);
  const auto add = [&](const std::string& text) {
    keywords_.push_back(checked(PyUnicode_InternFromString(text.c_str())));
  };
  for (size_t slot = 0; slot < operand_count(); ++slot) add(operand(slot).name);
  for (const Attribute& field : attributes) add(field.name);
  for (const char* option : {"out", "variant", "constant"}) add(option);
}

size_t Op::place_of_keyword(nb::handle keyword) const {
  for (size_t place = 0; place < keywords_.size(); ++place) {
    if (keywords_[place].is(keyword)) return place;
  }
  const std::string_view text = text_of(keyword, "a keyword");
  std::vector<std::string> names;
  for (const nb::object& known : keywords_) {
    if (names.emplace_back(text_of(known, "a keyword")) == text) return names.size() - 1;
  }
  raise(PyExc_TypeError,
        name + " has no operand or attribute " + base::quote(text) + base::suggestion(text, names));
}

size_t Op::input_named(std::string_view text) const {
  const auto found = std::ranges::find(inputs, text, &Operand::name);
  if (found != inputs.end()) return static_cast<size_t>(found - inputs.begin());
  std::vector<std::string> names;
  std::ranges::transform(inputs, std::back_inserter(names), &Operand::name);
  base::reject(name, " has no input ", base::quote(text), base::suggestion(text, names));
}

const Op::Format& Op::format_named(size_t input, std::string_view text) const {
  std::vector<std::string> names;
  for (const Format& format : formats) {
    if (format.input != input) continue;
    if (format.name == text) return format;
    names.push_back(format.name);
  }
  base::reject(name_of(input).text(), " has no format ", base::quote(text),
               base::suggestion(text, names));
}

AicfDtype Op::pairs_in_bytes(size_t input) const {
  return signature_ ? signature_->operands[input].pairs_in_bytes() : AICF_DTYPE_NONE;
}

nb::object Op::default_of(const Attribute& field) const {
  const auto read = [&](auto value) {
    std::memcpy(&value, reinterpret_cast<const char*>(default_attr.data()) + field.offset,
                sizeof value);
    return value;
  };
  if (field.type == AICF_ATTR_INT) {
    return read(int64_t{}) == AICF_ABSENT ? nb::none() : nb::cast(read(int64_t{}));
  }
  if (field.type == AICF_ATTR_FLOAT) {
    return std::isnan(read(double{})) ? nb::none() : nb::cast(read(double{}));
  }
  if (field.type == AICF_ATTR_INT_LIST) {
    const AicfIntList list = read(AicfIntList{});
    const auto count = std::min(static_cast<size_t>(list.count), std::size(list.values));
    return tuple_from(std::span(list.values, count), std::identity());
  }
  const int32_t value = read(int32_t{});
  if (field.type == AICF_ATTR_BOOL) return nb::cast(value != 0);
  if (field.type == AICF_ATTR_ENUM) return str_of(field.enum_names.at(value));
  return value == AICF_DTYPE_NONE ? nb::none() : str_of(base::dtype_name(value));
}

nb::tuple Op::fields() const {
  const auto of_operand = [](const Operand& one) {
    return nb::make_tuple(str_of(one.name), one.role, one.flags);
  };
  const auto of_attribute = [&](const Attribute& one) {
    return nb::make_tuple(str_of(one.name), one.type, default_of(one),
                          tuple_from(one.enum_names, str_of), (one.flags & AICF_ATTR_RUNTIME) != 0,
                          one.offset);
  };
  const auto of_size = [](const Size& one) {
    return nb::make_tuple(str_of(one.name), (one.flags & AICF_SIZE_BATCH) != 0);
  };
  const auto of_format = [&](const Format& one) {
    return nb::make_tuple(str_of(one.name), str_of(inputs[one.input].name), one.id);
  };
  return nb::make_tuple(str_of(name), version, str_of(description), str_of(signature),
                        str_of(decomposition), tuple_from(samples, str_of),
                        tuple_from(inputs, of_operand), tuple_from(outputs, of_operand),
                        tuple_from(attributes, of_attribute), tuple_from(sizes, of_size),
                        tuple_from(formats, of_format));
}

}  // namespace aicf::python
