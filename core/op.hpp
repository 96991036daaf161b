// An op's descriptor, sorted into what dispatch asks of it.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "loader/plugin.hpp"

namespace aicf::core {

/// The ABI's limit on an op's operands.
constexpr size_t kMaxOperands = 64;

class Op {
 public:
  /// `plugin` owns the descriptor, and is null for a built-in op.
  Op(const AicfOpDesc& descriptor, std::shared_ptr<const loader::Plugin> plugin);

  [[nodiscard]] const AicfOpDesc& descriptor() const { return *descriptor_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] uint32_t version() const { return version_; }
  [[nodiscard]] const std::shared_ptr<const loader::Plugin>& plugin() const { return plugin_; }

  /// The in and in-out operands, and the out operands: the slots of an AicfCall.
  [[nodiscard]] std::span<const AicfOperandDesc* const> inputs() const { return inputs_; }
  [[nodiscard]] std::span<const AicfOperandDesc* const> outputs() const { return outputs_; }
  [[nodiscard]] std::span<const AicfSizeDesc* const> sizes() const {
    return {descriptor_->sizes, descriptor_->num_sizes};
  }

  struct Attribute {
    const AicfAttrDesc* descriptor;
    uint32_t offset;
    uint32_t size;
    /// A problem holds only whether it is at its default. That is never so for an enum, since a
    /// variant may understand only some of its values.
    bool read_at_launch;
  };
  [[nodiscard]] std::span<const Attribute> attributes() const { return attributes_; }
  /// The attribute struct at its defaults; empty if the op has none.
  [[nodiscard]] std::span<const std::byte> default_attr() const { return default_attr_; }
  /// Whether a field of a whole attribute struct has its default value.
  [[nodiscard]] bool is_default(const Attribute& field, const void* attr) const;

  /// Whether this op is `other`, perhaps with optional inputs, attributes or enum values added.
  [[nodiscard]] bool extends(const Op& other) const;

 private:
  const AicfOpDesc* descriptor_;
  std::shared_ptr<const loader::Plugin> plugin_;
  std::string name_;
  uint32_t version_;
  std::vector<const AicfOperandDesc*> inputs_;
  std::vector<const AicfOperandDesc*> outputs_;
  std::vector<Attribute> attributes_;
  std::span<const std::byte> default_attr_;
};

}  // namespace aicf::core
