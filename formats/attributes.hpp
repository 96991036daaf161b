// An op's attribute struct, from text and back.
//
//   int    -1, or none for AICF_ABSENT     bool   true, false     dtype      bf16, none
//   float  2, 1e-5, inf, nan               enum   its name        int list   1,0,2
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::formats {

struct AttributeText {
  std::string name;
  std::string value;

  bool operator==(const AttributeText&) const = default;
};

/// Splits NAME=VALUE.
AttributeText parse_attribute(std::string_view text);

/// Owns an attribute struct.
class Attributes {
 public:
  Attributes() = default;
  /// The op's defaults, overlaid with as much of `attr` as its struct_size covers.
  explicit Attributes(const AicfOpDesc& op, const void* attr = nullptr);

  /// Null if the op has no attributes.
  [[nodiscard]] const void* data() const { return words_.empty() ? nullptr : words_.data(); }
  [[nodiscard]] void* data() { return words_.empty() ? nullptr : words_.data(); }

  bool operator==(const Attributes&) const = default;

 private:
  std::vector<uint64_t> words_;
};

/// The op's defaults, with `texts` applied. Throws INVALID_ARGUMENT, with the nearest valid name.
Attributes parse_attributes(const AicfOpDesc& op, std::span<const AttributeText> texts);

/// The attributes in `attr` that are not at their defaults, in the op's order.
std::vector<AttributeText> attribute_texts(const AicfOpDesc& op, const void* attr);

/// Sets one field of an attribute struct from text, or prints it.
void set_attribute(const AicfAttrDesc& field, void* attr, std::string_view value);
std::string attribute_value(const AicfAttrDesc& field, const void* attr);

/// The bytes that a field of this type takes; 0 for a type that this host does not know.
size_t attribute_size(AicfAttrType type);

}  // namespace aicf::formats
