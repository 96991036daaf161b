// The arguments of a Python call, sorted into the operands and attributes of an op.
#pragma once

#include <array>
#include <memory>

#include "core/model/registry.hpp"
#include "formats/attributes.hpp"
#include "python/native/framework.hpp"

namespace aicf::python {

/// As the interpreter passes them: the values by position, then one for each keyword.
struct RawArguments {
  PyObject* const* values;
  size_t positional;
  PyObject* keywords;  // a tuple, or null
};

/// Of (op, *inputs, out=None, variant=None, **operands_and_attributes), where None is absent.
/// It borrows the caller's objects.
class Arguments {
 public:
  Arguments(const core::Registry& registry, RawArguments raw);

  [[nodiscard]] const std::shared_ptr<const core::Op>& op() const { return op_; }
  /// By a slot that counts the inputs and then the outputs; null where it is absent.
  [[nodiscard]] nb::handle operand(size_t slot) const { return operands_[slot]; }
  [[nodiscard]] OperandName name_of(size_t slot) const {
    return {op_->name().c_str(), op_->operand(slot).name};
  }
  /// Null if all are at their defaults.
  [[nodiscard]] const void* attr() const { return attributes_.data(); }
  [[nodiscard]] const char* variant() const { return variant_; }

 private:
  void take_keyword(std::string_view keyword, nb::handle value);
  void take_operand(size_t slot, nb::handle value);
  void take_outputs(nb::handle value);
  [[noreturn]] void refuse_keyword(std::string_view keyword) const;

  std::shared_ptr<const core::Op> op_;
  std::array<PyObject*, core::kMaxOperands> operands_;
  formats::Attributes attributes_;
  const char* variant_ = nullptr;
};

}  // namespace aicf::python
