// An op whose reference, input generators and validator are Python functions.
#pragma once

#include "script.hpp"

namespace aicf::script {

/// `declared` is one of the script's `ops`.
std::shared_ptr<const AicfOpDesc> op_of(const std::shared_ptr<Script>& script,
                                        const Json& declared);

// As in base::ScriptServices.
bool has_validator(const AicfOpDesc* op);
Status validate(const AicfOpDesc* op, const AicfCall* call, const TensorDesc* const* results);
Status time_reference(const AicfOpDesc* op, const AicfCall* call, bool compiled, uint64_t copies,
                      double budget, double* seconds);

}  // namespace aicf::script
