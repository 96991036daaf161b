// A copy of what an op says of itself, which outlives its plugin. <aicf/abi.h> describes each
// field.
#pragma once

#include <aicf/abi.h>

#include <cstring>
#include <span>
#include <string>
#include <vector>

namespace aicf {

/// A text that the op does not give is empty.
struct OpDescription {
  struct Operand {
    std::string name;
    AicfRole role;
    uint32_t flags;
  };

  struct Attribute {
    std::string name;
    AicfAttrType type;
    uint32_t offset;
    uint32_t flags;
    std::vector<std::string> enum_names;
  };

  struct Size {
    std::string name;
    uint32_t flags;
  };

  struct Format {
    std::string name;
    uint32_t id;
    uint32_t input;
  };

  explicit OpDescription(const AicfOpDesc& op)
      : name(op.name),
        version(op.version != 0 ? op.version : 1),
        description(op.description != nullptr ? op.description : ""),
        signature(op.signature != nullptr ? op.signature : ""),
        decomposition(op.decomposition != nullptr ? op.decomposition : ""),
        samples(op.samples, op.samples + op.num_samples) {
    for (const AicfOperandDesc* operand : std::span(op.operands, op.num_operands)) {
      (operand->role == AICF_ROLE_OUT ? outputs : inputs)
          .push_back({operand->name, operand->role, operand->flags});
    }
    for (const AicfAttrDesc* field : std::span(op.attrs, op.num_attrs)) {
      const uint32_t choices = field->type == AICF_ATTR_ENUM ? field->num_enum_names : 0;
      attributes.push_back(
          {field->name, field->type, field->offset, field->flags,
           std::vector<std::string>(field->enum_names, field->enum_names + choices)});
    }
    for (const AicfSizeDesc* size : std::span(op.sizes, op.num_sizes)) {
      sizes.push_back({size->name, size->flags});
    }
    for (const AicfFormatDesc* format : std::span(op.formats, op.num_formats)) {
      formats.push_back({format->name, format->id, format->input});
    }
    if (op.default_attr == nullptr) return;
    uint32_t bytes = 0;
    std::memcpy(&bytes, op.default_attr, sizeof bytes);
    default_attr.resize((bytes + sizeof(uint64_t) - 1) / sizeof(uint64_t));
    std::memcpy(default_attr.data(), op.default_attr, bytes);
  }

  std::string name;
  uint32_t version;
  std::string description;
  std::string signature;
  std::string decomposition;
  std::vector<std::string> samples;
  std::vector<Operand> inputs;  // the in-out operands too
  std::vector<Operand> outputs;
  std::vector<Attribute> attributes;
  /// The attribute struct at its defaults. A copy, with fields set at their offsets, is a call's.
  std::vector<uint64_t> default_attr;
  std::vector<Size> sizes;
  std::vector<Format> formats;
};

}  // namespace aicf
