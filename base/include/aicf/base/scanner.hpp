// Reads words, numbers and signs from text, skipping the spaces between them.
#pragma once

#include <aicf/base/text.hpp>
#include <charconv>

namespace aicf::base {

class Scanner {
 public:
  explicit Scanner(std::string_view text) : rest_(text) {}

  std::string_view rest() {
    rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
    return rest_;
  }
  bool at_end() { return rest().empty(); }
  bool at_number() { return !at_end() && is_digit(rest_[0]); }
  bool at_word() { return !at_end() && is_word_character(rest_[0]) && !at_number(); }

  bool accept(std::string_view sign) {
    if (!rest().starts_with(sign)) return false;
    rest_.remove_prefix(sign.size());
    return true;
  }
  bool accept_word(std::string_view whole) {
    return rest().substr(0, word_length()) == whole && accept(whole);
  }

  // Each of these rejects anything else.

  void expect(std::string_view sign) {
    if (!accept(sign)) expected(quote(sign));
  }
  void expect_end() {
    if (!at_end()) expected("nothing more");
  }
  std::string word(std::string_view what) {
    if (!at_word()) expected(what);
    std::string word(rest_.substr(0, word_length()));
    rest_.remove_prefix(word.size());
    return word;
  }
  /// Without a sign.
  int64_t number() {
    if (!at_number()) expected("a number");
    return read<int64_t>("a number below 2^63");
  }
  template <class Number>
  Number read(std::string_view what) {
    Number value{};
    const std::string_view text = rest();
    const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
    if (error != std::errc{}) expected(what);
    rest_.remove_prefix(static_cast<size_t>(end - text.data()));
    return value;
  }
  /// What stands before the next `end`, which is passed too.
  std::string until(char end) {
    const size_t length = rest_.find(end);
    if (length == std::string_view::npos) expected(cat("a closing ", quote({&end, 1})));
    std::string text(rest_.substr(0, length));
    rest_.remove_prefix(length + 1);
    return text;
  }

  [[noreturn]] void expected(std::string_view what) {
    reject("expected ", what,
           at_end() ? " at the end" : cat(" at ", quote(rest_.substr(0, rest_.find('\n')))));
  }

 private:
  size_t word_length() {
    const std::string_view text = rest();
    return static_cast<size_t>(std::ranges::find_if_not(text, is_word_character) - text.begin());
  }

  std::string_view rest_;
};

}  // namespace aicf::base
