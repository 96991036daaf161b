// Workspace that the caller of aicf_run_borrowing lends.
#pragma once

#include <cstdint>
#include <optional>

namespace aicf::core {

/// A dispatcher's lender. It gives null to any other call.
void* borrow_from_caller(uint64_t size, std::optional<uint64_t> capture_id);

}  // namespace aicf::core
