// What a description's names mean in its op. A plugin's op is known only during a call, and a
// reload may replace it, so nothing here points into the op.
#pragma once

#include <map>

#include "description.hpp"

namespace aicf::jit {

using Values = std::map<std::string, base::Value, std::less<>>;

struct Attribute {
  AicfAttrType type;
  uint32_t offset;
  bool is_axis;
  bool read_at_launch;  // one plan serves all its values

  /// An axis is counted from the end, -1 being the last, and is 0 when it is absent.
  [[nodiscard]] int64_t integer(const sdk::Call& call) const;
  [[nodiscard]] double real(const sdk::Call& call) const;
};

struct Linkage {
  std::vector<uint32_t> slots;  // of each operand, among the call's inputs or outputs
  // Those that the description uses.
  std::map<std::string, Attribute, std::less<>> attributes;
  Values enum_values;
  Names doubts;  // what looks like a mistake, but does not keep the kernel from serving

  /// The description's operand at that position. Null when it is absent.
  [[nodiscard]] const TensorDesc* tensor(const Description& description, size_t operand,
                                         const sdk::Call& call) const {
    if (!description.operands[operand].output) return call.optional_input(slots[operand]);
    return &call.output(slots[operand]);
  }
};

/// Rejects a mistake with the description's path and line.
Linkage link(const Description& description, const AicfOpDesc& op);

/// The names of the op's attributes that are not floats, and of its enums' values.
Names integers_of(const AicfOpDesc& op);

}  // namespace aicf::jit
