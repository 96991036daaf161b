// Which problems the kernels take.
#pragma once

#include <aicf/sdk/call.hpp>
#include <string>

namespace aicf::attention {

/// Whether each token of a tensor can move in whole, aligned pieces of so many bytes.
bool has_aligned_tokens(const TensorDesc& tensor, uint32_t bytes = 16);

/// Why no kernel of this plugin takes the call, or "".
std::string common_obstacle(const sdk::Call& call);
/// Why TMA and wgmma do not, or "".
std::string wgmma_obstacle(const sdk::Call& call);

}  // namespace aicf::attention
