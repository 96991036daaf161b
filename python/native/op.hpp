// The package's own copy of an op's description.
#pragma once

#include <aicf/base/signature.hpp>
#include <aicf/op_description.hpp>
#include <optional>

#include "python/native/framework.hpp"

namespace aicf::python {

/// A slot counts the inputs and then the outputs. It needs the GIL.
class Op : public OpDescription {
 public:
  /// The keywords of every call.
  enum class Option { kOut, kVariant, kConstant };

  explicit Op(OpDescription described);

  [[nodiscard]] size_t operand_count() const { return inputs.size() + outputs.size(); }
  [[nodiscard]] const Operand& operand(size_t slot) const {
    return slot < inputs.size() ? inputs[slot] : outputs[slot - inputs.size()];
  }
  [[nodiscard]] OperandName name_of(size_t slot) const {
    return {name.c_str(), operand(slot).name.c_str()};
  }
  /// Its place among the operands, the attributes and then each Option. Throws TypeError.
  [[nodiscard]] size_t place_of_keyword(nb::handle keyword) const;
  /// Throws INVALID_ARGUMENT with the nearest name.
  [[nodiscard]] size_t input_named(std::string_view text) const;
  [[nodiscard]] const Format& format_named(size_t input, std::string_view text) const;

  /// Null if it has none.
  [[nodiscard]] const base::Signature* parsed_signature() const {
    return signature_ ? &*signature_ : nullptr;
  }
  /// The 4-bit dtype whose pairs a u8 array stands for as this input; none if it stands for itself.
  [[nodiscard]] AicfDtype pairs_in_bytes(size_t input) const;

  /// The fields of an aicf.OpDescription.
  [[nodiscard]] nb::tuple fields() const;

 private:
  [[nodiscard]] nb::object default_of(const Attribute& field) const;

  std::optional<base::Signature> signature_;
  std::vector<nb::object> keywords_;  // interned, as those in source code are
};

}  // namespace aicf::python
