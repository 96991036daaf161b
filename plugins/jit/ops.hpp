// The names that descriptions use for the operands and attributes of the built-in ops.
#pragma once

#include "text.hpp"

namespace aicf::jit {

struct Attribute {
  std::string name;
  AicfAttrType type;
  size_t offset;
  Names values{};  // of an enum

  [[nodiscard]] bool is_integer() const { return type != AICF_ATTR_FLOAT; }
  /// `axis` is counted from the end, -1 being the last, and is 0 when it is absent.
  [[nodiscard]] int64_t integer(const sdk::Call& call) const;
  [[nodiscard]] double real(const sdk::Call& call) const;
};

struct BuiltInOp {
  std::string name;
  Names inputs;
  size_t required_inputs;
  std::vector<Attribute> attributes{};
};

/// Null for a plugin's op, named vendor.op. Rejects any other unknown name.
const BuiltInOp* built_in_op(std::string_view name);

}  // namespace aicf::jit
