// The arguments of a Python call, sorted into the operands and attributes of an op.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "python/native/runtime.hpp"

namespace aicf::python {

/// As the interpreter passes them: the values by position, then one for each keyword.
struct RawArguments {
  PyObject* const* values;
  size_t positional;
  PyObject* keywords;  // a tuple, or null
};

/// Of (op, *inputs, out=None, variant=None, constant=None, **operands_and_attributes), where None
/// is absent. It borrows the caller's objects.
class Arguments {
 public:
  Arguments(Runtime& runtime, RawArguments raw);

  [[nodiscard]] const std::shared_ptr<const Op>& op() const { return op_; }
  /// By a slot that counts the inputs and then the outputs; null where it is absent.
  [[nodiscard]] nb::handle operand(size_t slot) const { return operands_[slot]; }
  /// Null if all are at their defaults.
  [[nodiscard]] const void* attr() const { return attr_.empty() ? nullptr : attr_.data(); }
  [[nodiscard]] const char* variant() const { return variant_; }
  [[nodiscard]] uint64_t constant_inputs() const { return constant_inputs_; }

 private:
  void take_keyword(nb::handle keyword, nb::handle value);
  void take_operand(size_t slot, nb::handle value);
  void take_outputs(nb::handle value);
  void take_constants(nb::handle names);

  std::shared_ptr<const Op> op_;
  std::array<PyObject*, 64> operands_;  // the ABI's limit
  std::vector<uint64_t> attr_;
  const char* variant_ = nullptr;
  uint64_t constant_inputs_ = 0;
};

}  // namespace aicf::python
