// Building messages.
#pragma once

#include <aicf/sdk/call.hpp>
#include <string>
#include <string_view>
#include <vector>

namespace aicf::jit {

using Names = std::vector<std::string>;

namespace detail {
inline void append(std::string& text, std::string_view part) { text += part; }
inline void append(std::string& text, int64_t number) { text += std::to_string(number); }
}  // namespace detail

/// Strings and integers, one after another.
template <class... Parts>
std::string cat(const Parts&... parts) {
  std::string text;
  (detail::append(text, parts), ...);
  return text;
}

/// For a mistake in something that a person wrote.
template <class... Parts>
[[noreturn]] void reject(const Parts&... parts) {
  throw sdk::Error(AICF_INVALID_ARGUMENT, cat(parts...));
}

/// For a problem that a kernel does not take.
template <class... Parts>
[[noreturn]] void decline(const Parts&... parts) {
  throw sdk::Error(AICF_NOT_IMPLEMENTED, cat(parts...));
}

template <class... Parts>
[[noreturn]] void fail(const Parts&... parts) {
  throw sdk::Error(AICF_ERROR, cat(parts...));
}

std::string join(const Names& names, std::string_view separator);
Names split(std::string_view text, char separator);

/// The position of `name` in `names`. Otherwise it rejects it as an unknown `what`, and suggests
/// the nearest name or lists them all.
size_t choose(std::string_view name, const Names& names, std::string_view what);

/// Reads words, numbers and signs from a line, skipping the spaces between them.
class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  bool at_end() { return rest().empty(); }
  bool at_number();
  bool at_word();
  std::string_view rest();

  bool accept(std::string_view sign);
  // Each of these rejects anything else.
  void expect(std::string_view sign);
  void expect_end();
  std::string word(std::string_view what);
  int64_t number();

 private:
  [[noreturn]] void expected(std::string_view what);

  std::string_view rest_;
};

}  // namespace aicf::jit
