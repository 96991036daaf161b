// Checks on what an error says.
#pragma once

#include <doctest/doctest.h>

#include <aicf/sdk/call.hpp>
#include <ostream>
#include <string>
#include <string_view>

namespace aicf::test {

/// Equals any text that contains the part: CHECK(message == Mentions{"line 3"}).
struct Mentions {
  std::string part;

  bool operator==(std::string_view text) const { return text.find(part) != std::string_view::npos; }
  friend std::ostream& operator<<(std::ostream& out, const Mentions& mentions) {
    return out << "..." << mentions.part << "...";
  }
};

/// The message with which `body` refuses its input; empty if it does not.
template <class Body>
std::string refusal_of(Body&& body) {
  try {
    body();
  } catch (const sdk::Error& error) {
    CHECK(error.status() == AICF_INVALID_ARGUMENT);
    return error.what();
  }
  return {};
}

}  // namespace aicf::test
