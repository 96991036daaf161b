// An op's descriptor, sorted into what dispatch asks of it.
#pragma once

#include <aicf/abi.h>

#include <cstddef>
#include <cstring>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "formats/op_facts.hpp"
#include "loader/plugin.hpp"

namespace aicf::core {

/// The ABI's limit on an op's operands.
constexpr size_t kMaxOperands = 64;

template <class T>
T load(const void* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

/// The first field of an attribute struct.
inline uint32_t struct_size_of(const void* attr) { return load<uint32_t>(attr); }

class Op {
 public:
  /// `plugin` owns the descriptor, and is null for a built-in op.
  Op(const AicfOpDesc& descriptor, std::shared_ptr<const loader::Plugin> plugin);

  [[nodiscard]] const AicfOpDesc& descriptor() const { return *descriptor_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] uint32_t version() const { return version_; }
  [[nodiscard]] const std::shared_ptr<const loader::Plugin>& plugin() const { return plugin_; }

  /// Null if it has none. It is read when it is first asked for, which dispatch never does.
  [[nodiscard]] const base::Signature* signature() const;

  /// The in and in-out operands, and the out operands: the slots of an AicfCall.
  [[nodiscard]] std::span<const AicfOperandDesc* const> inputs() const { return inputs_; }
  [[nodiscard]] std::span<const AicfOperandDesc* const> outputs() const { return outputs_; }
  /// By a slot that counts the inputs and then the outputs.
  [[nodiscard]] const AicfOperandDesc& operand(size_t slot) const {
    return *(slot < inputs_.size() ? inputs_[slot] : outputs_[slot - inputs_.size()]);
  }
  [[nodiscard]] size_t operand_count() const { return inputs_.size() + outputs_.size(); }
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

    [[nodiscard]] bool is_list() const { return size == sizeof(AicfIntList); }

    /// A whole value, or a list's count.
    [[nodiscard]] uint64_t first_word(const std::byte* value) const {
      return size == sizeof(uint32_t) ? load<uint32_t>(value) : load<uint64_t>(value);
    }

    /// The bytes of a value that mean something: a list's spare places do not.
    [[nodiscard]] size_t used_size(const std::byte* value) const {
      const uint64_t count = first_word(value);
      return is_list() && count < size / sizeof count ? (1 + count) * sizeof count : size;
    }

    [[nodiscard]] bool equal(const std::byte* a, const std::byte* b) const {
      return first_word(a) == first_word(b) && (!is_list() || std::memcmp(a, b, used_size(a)) == 0);
    }
  };
  [[nodiscard]] std::span<const Attribute> attributes() const { return attributes_; }
  [[nodiscard]] size_t run_time_attribute_count() const { return run_time_attribute_count_; }
  /// The attribute struct at its defaults; empty if the op has none.
  [[nodiscard]] std::span<const std::byte> default_attr() const { return default_attr_; }
  /// A field of a caller's struct, or its default if the struct is null or does not reach that far.
  [[nodiscard]] const std::byte* value_of(const Attribute& field, const void* attr) const {
    const bool given = attr != nullptr && field.offset + field.size <= struct_size_of(attr);
    return (given ? static_cast<const std::byte*>(attr) : default_attr_.data()) + field.offset;
  }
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
  size_t run_time_attribute_count_ = 0;
  std::span<const std::byte> default_attr_;
  mutable std::once_flag signature_is_read_;
  mutable std::shared_ptr<const base::Signature> signature_;
};

}  // namespace aicf::core
