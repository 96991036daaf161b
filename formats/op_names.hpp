// Leading from a name that is no op to the op that was meant.
#pragma once

#include <span>
#include <string>
#include <string_view>

namespace aicf::formats {

/// The op for what PyTorch, NumPy or BLAS calls so: gemm for "torch.matmul". Otherwise empty.
std::string_view op_known_as(std::string_view name);

/// As base::suggestion, but it knows those names too.
std::string op_suggestion(std::string_view name, std::span<const std::string> ops);

}  // namespace aicf::formats
