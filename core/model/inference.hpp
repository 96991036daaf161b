// Asking an op what its outputs are.
#pragma once

#include <aicf/abi.h>

#include <cstdint>
#include <string>
#include <vector>

#include "core/model/op.hpp"
#include "core/model/request.hpp"
#include "formats/attributes.hpp"

namespace aicf::core {

struct Inference {
  struct Output {
    AicfDtype dtype = AICF_DTYPE_NONE;
    std::vector<int64_t> shape{};
  };
  std::vector<Output> outputs{};
  std::vector<int64_t> sizes{};
  double flops = 0;
  double bytes = 0;  // 0 if the op left it to the host
};

/// Checks that the required inputs are there and that the attributes are in range, and runs the
/// op's `infer`. Throws INVALID_ARGUMENT, or ERROR if the op breaks its contract.
Inference infer(const Op& op, const AicfCall& call);

/// The same for a request, whose lengths may be unknown.
Inference infer(const RequestView& request);

/// The op's whole attribute struct, with the request's values.
formats::Attributes attributes_of(const RequestView& request);

/// Throws INVALID_ARGUMENT for an unknown dtype, or a length below `shortest`.
void check_dtype_and_shape(const Op& op, const char* name, const TensorDesc& tensor,
                           int64_t shortest = 0);

/// The bytes of an input in a format that the op describes; 0 for any other tensor. Throws
/// INVALID_ARGUMENT if a tensor of that dtype and shape cannot be in that format.
uint64_t packed_size(const Op& op, size_t slot, const TensorDesc& tensor);

/// "bf16[64,128]"
std::string describe_tensor(AicfDtype dtype, std::span<const int64_t> shape);

}  // namespace aicf::core
