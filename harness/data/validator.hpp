// An op with several right answers judges some of its results itself.
#pragma once

#include <aicf/base/source_plugin.hpp>
#include <optional>
#include <string>

#include "core/model/op.hpp"
#include "harness/data/host_data.hpp"

namespace aicf::harness {

/// Null unless the op is written in Python.
const base::ScriptServices* script_of(const core::Op& op);

class Validator {
 public:
  /// Nothing if the op has none.
  static std::optional<Validator> of(const core::Op& op);

  /// Why it refuses them, if it does. `results` has one tensor in host memory for each in-out
  /// operand and output, in the op's order. Throws if the validator itself fails.
  [[nodiscard]] std::optional<std::string> objection(const HostData& inputs,
                                                     std::span<const TensorDesc> results) const;

 private:
  explicit Validator(const base::ScriptServices& script) : script_(&script) {}

  const base::ScriptServices* script_;
};

}  // namespace aicf::harness
