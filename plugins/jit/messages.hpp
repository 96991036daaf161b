// The text helpers that the plugin uses throughout, and its ways to fail.
#pragma once

#include <aicf/base/scanner.hpp>
#include <aicf/sdk/call.hpp>

namespace aicf::jit {

using base::cat;
using base::choose;
using base::join;
using base::quote;
using base::reject;
using base::Scanner;
using base::split;
using Names = std::vector<std::string>;

/// For a problem that a kernel does not take.
template <class... Parts>
[[noreturn]] void decline(const Parts&... parts) {
  throw sdk::Error(AICF_NOT_IMPLEMENTED, cat(parts...));
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw sdk::Error(AICF_ERROR, cat(parts...));
}

}  // namespace aicf::jit
