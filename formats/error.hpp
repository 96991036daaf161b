// Refusing bad input.
#pragma once

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <string_view>
#include <utility>

namespace aicf::formats {

template <class... Arguments>
[[noreturn]] void reject(fmt::format_string<Arguments...> message, Arguments&&... arguments) {
  throw base::Error(AICF_INVALID_ARGUMENT,
                    fmt::format(message, std::forward<Arguments>(arguments)...));
}

/// Runs `body`, and puts "CONTEXT: " in front of the message of an Error that it throws.
template <class Body>
auto within(std::string_view context, Body&& body) {
  try {
    return body();
  } catch (const base::Error& error) {
    throw base::Error(error.status(), fmt::format("{}: {}", context, error.what()));
  }
}

}  // namespace aicf::formats
