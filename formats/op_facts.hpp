// Questions about an op's descriptor, which has every field that this host knows.
#pragma once

#include <aicf/abi.h>

#include <memory>
#include <vector>

namespace aicf::base {
struct Signature;
}

namespace aicf::formats {

/// The in and in-out operands, or the out ones: the slots of an AicfCall.
std::vector<const AicfOperandDesc*> inputs_of(const AicfOpDesc& op);
std::vector<const AicfOperandDesc*> outputs_of(const AicfOpDesc& op);

/// Null if it has none. Throws INVALID_ARGUMENT if that is malformed, or has other operands or
/// attributes than the descriptor.
std::shared_ptr<const base::Signature> signature_of(const AicfOpDesc& op);

/// Null if the op does not describe that format for that input.
const AicfFormatDesc* find_format(const AicfOpDesc& op, size_t input, uint32_t id);

/// The 4-bit dtype whose pairs a u8 array stands for as this input; none if it stands for itself.
AicfDtype pairs_in_bytes(const AicfOpDesc& op, size_t input);

/// Whether a variant's results can be judged.
inline bool has_reference(const AicfOpDesc& op) {
  return op.reference != nullptr || op.decomposition != nullptr;
}

}  // namespace aicf::formats
