#include "formats/attributes.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <aicf/base/portable.hpp>
#include <algorithm>
#include <cstring>

#include "formats/error.hpp"
#include "formats/names.hpp"
#include "formats/text.hpp"

namespace aicf::formats {
namespace {

constexpr std::string_view kNone = "none";
constexpr auto kListCapacity = static_cast<int64_t>(std::extent_v<decltype(AicfIntList::values)>);

template <class Value>
Value load(const void* attr, uint32_t offset) {
  Value value;
  std::memcpy(&value, static_cast<const char*>(attr) + offset, sizeof value);
  return value;
}

template <class Value>
void store(void* attr, uint32_t offset, Value value) {
  std::memcpy(static_cast<char*>(attr) + offset, &value, sizeof value);
}

int32_t parse_bool(std::string_view text) {
  if (text == "true" || text == "True" || text == "1") return 1;
  if (text == "false" || text == "False" || text == "0") return 0;
  reject("{} is neither true nor false", base::quote(text));
}

int32_t parse_enum(const AicfAttrDesc& field, std::string_view text) {
  const std::vector<std::string> names(field.enum_names, field.enum_names + field.num_enum_names);
  const auto name = std::ranges::find(names, text);
  if (name == names.end())
    reject("unknown value {}{}", base::quote(text), base::suggestion(text, names));
  return static_cast<int32_t>(name - names.begin());
}

AicfIntList parse_list(std::string_view text) {
  if (text.starts_with('[') && text.ends_with(']')) text = text.substr(1, text.size() - 2);
  if (text.empty()) return {};
  const std::vector<int64_t> values = parse_integers(text, ',');
  if (std::ssize(values) > kListCapacity) {
    reject("it has {} values, and the limit is {}", values.size(), kListCapacity);
  }
  AicfIntList list{.count = std::ssize(values), .values = {}};
  std::ranges::copy(values, list.values);
  return list;
}

std::string enum_text(const AicfAttrDesc& field, uint32_t index) {
  return index < field.num_enum_names ? field.enum_names[index] : std::to_string(index);
}

std::string list_text(const AicfIntList& list) {
  return base::join(std::span(list.values, std::clamp<int64_t>(list.count, 0, kListCapacity)), ",");
}

const AicfAttrDesc& find_field(const AicfOpDesc& op, std::string_view name) {
  std::vector<std::string> names;
  for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
    if (field->name == name) return *field;
    names.emplace_back(field->name);
  }
  if (names.empty()) reject("{} has no attributes, but {} was given", op.name, base::quote(name));
  reject("{} has no attribute {}{}", op.name, base::quote(name), base::suggestion(name, names));
}

}  // namespace

AttributeText parse_attribute(std::string_view text) {
  const size_t equals = text.find('=');
  const std::string_view name = base::trim(text.substr(0, equals));
  if (equals == std::string_view::npos || !base::is_identifier(name)) {
    reject("attribute {}: expected NAME=VALUE, such as alpha=2", base::quote(text));
  }
  return {std::string(name), std::string(base::trim(text.substr(equals + 1)))};
}

Attributes::Attributes(const AicfOpDesc& op, const void* attr) {
  if (op.default_attr == nullptr) return;
  const auto size = load<uint32_t>(op.default_attr, 0);
  const uint32_t given_size = attr == nullptr ? 0 : load<uint32_t>(attr, 0);
  words_.resize(base::ceil_div(size_t{size}, sizeof(uint64_t)));
  store(data(), 0, size);
  // Field by field, so that padding stays zero and equal attributes have equal bytes.
  for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
    const size_t bytes = attribute_size(field->type);
    const void* source = field->offset + bytes <= given_size ? attr : op.default_attr;
    std::memcpy(static_cast<char*>(data()) + field->offset,
                static_cast<const char*>(source) + field->offset, bytes);
  }
}

Attributes parse_attributes(const AicfOpDesc& op, std::span<const AttributeText> texts) {
  Attributes attributes(op);
  for (const AttributeText& text : texts) {
    const AicfAttrDesc& field = find_field(op, text.name);
    if (std::ranges::count(texts, text.name, &AttributeText::name) > 1) {
      reject("attribute {} of {} is given twice", base::quote(text.name), op.name);
    }
    within(fmt::format("attribute {} of {}", base::quote(text.name), op.name),
           [&] { set_attribute(field, attributes.data(), text.value); });
  }
  return attributes;
}

std::vector<AttributeText> attribute_texts(const AicfOpDesc& op, const void* attr) {
  const Attributes complete(op, attr);
  std::vector<AttributeText> texts;
  for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
    std::string value = attribute_value(*field, complete.data());
    if (value != attribute_value(*field, op.default_attr)) {
      texts.push_back({field->name, std::move(value)});
    }
  }
  return texts;
}

void set_attribute(const AicfAttrDesc& field, void* attr, std::string_view value) {
  const auto set = [&](auto parsed) { store(attr, field.offset, parsed); };
  const bool is_none = base::lower_case(value) == kNone;
  switch (field.type) {
    case AICF_ATTR_INT: return set(is_none ? AICF_ABSENT : parse_integer(value));
    case AICF_ATTR_FLOAT: return set(parse_real(value));
    case AICF_ATTR_BOOL: return set(parse_bool(value));
    case AICF_ATTR_ENUM: return set(parse_enum(field, value));
    case AICF_ATTR_DTYPE:
      return set(is_none ? AicfDtype{AICF_DTYPE_NONE} : base::parse_dtype(value));
    case AICF_ATTR_INT_LIST: return set(parse_list(value));
    default: reject("its type, {}, is unknown to this version of aicf", field.type);
  }
}

std::string attribute_value(const AicfAttrDesc& field, const void* attr) {
  switch (field.type) {
    case AICF_ATTR_INT: {
      const auto value = load<int64_t>(attr, field.offset);
      return value == AICF_ABSENT ? std::string(kNone) : std::to_string(value);
    }
    case AICF_ATTR_FLOAT: return real_text(load<double>(attr, field.offset));
    case AICF_ATTR_BOOL: return load<int32_t>(attr, field.offset) != 0 ? "true" : "false";
    case AICF_ATTR_ENUM: return enum_text(field, load<uint32_t>(attr, field.offset));
    case AICF_ATTR_DTYPE: return std::string(base::dtype_name(load<AicfDtype>(attr, field.offset)));
    case AICF_ATTR_INT_LIST: return list_text(load<AicfIntList>(attr, field.offset));
    default: return "unknown";
  }
}

size_t attribute_size(AicfAttrType type) {
  switch (type) {
    case AICF_ATTR_INT:
    case AICF_ATTR_FLOAT: return 8;
    case AICF_ATTR_BOOL:
    case AICF_ATTR_ENUM:
    case AICF_ATTR_DTYPE: return 4;
    case AICF_ATTR_INT_LIST: return sizeof(AicfIntList);
    default: return 0;
  }
}

}  // namespace aicf::formats
