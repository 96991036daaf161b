#include "text.hpp"

#include <charconv>
#include <numeric>

namespace aicf::jit {
namespace {

bool is_digit(char c) { return c >= '0' && c <= '9'; }
bool is_letter(char c) { return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || c == '_'; }

size_t edit_distance(std::string_view from, std::string_view to) {
  std::vector<size_t> row(to.size() + 1);
  std::iota(row.begin(), row.end(), size_t{0});
  for (const char c : from) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t replaced = diagonal + ((c | ' ') == (to[i - 1] | ' ') ? 0 : 1);
      diagonal = row[i];
      row[i] = std::min({replaced, row[i] + 1, row[i - 1] + 1});
    }
  }
  return row.back();
}

}  // namespace

std::string join(const Names& names, std::string_view separator) {
  std::string text;
  for (const std::string& name : names) text.append(text.empty() ? "" : separator).append(name);
  return text;
}

Names split(std::string_view text, char separator) {
  Names parts;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end != 0) parts.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return parts;
}

size_t choose(std::string_view name, const Names& names, std::string_view what) {
  if (const auto found = std::ranges::find(names, name); found != names.end()) {
    return found - names.begin();
  }
  const auto distance = [&](const std::string& other) { return edit_distance(name, other); };
  const auto nearest = std::ranges::min_element(names, {}, distance);
  if (nearest == names.end()) reject("unknown ", what, " `", name, "`; there are none");
  if (distance(*nearest) <= (name.size() + 1) / 3) {
    reject("unknown ", what, " `", name, "`; did you mean `", *nearest, "`?");
  }
  reject("unknown ", what, " `", name, "`; the choices are ", join(names, ", "));
}

std::string_view Scanner::rest() {
  rest_.remove_prefix(std::min(rest_.find_first_not_of(" \t\r\n"), rest_.size()));
  return rest_;
}

bool Scanner::at_number() { return !at_end() && is_digit(rest_[0]); }
bool Scanner::at_word() { return !at_end() && is_letter(rest_[0]); }

bool Scanner::accept(std::string_view sign) {
  if (!rest().starts_with(sign)) return false;
  rest_.remove_prefix(sign.size());
  return true;
}

void Scanner::expect(std::string_view sign) {
  if (!accept(sign)) expected(cat("`", sign, "`"));
}

void Scanner::expect_end() {
  if (!at_end()) expected("nothing more");
}

std::string Scanner::word(std::string_view what) {
  if (!at_word()) expected(what);
  const auto end =
      std::ranges::find_if(rest_, [](char c) { return !is_letter(c) && !is_digit(c); });
  std::string word(rest_.begin(), end);
  rest_.remove_prefix(word.size());
  return word;
}

int64_t Scanner::number() {
  if (!at_number()) expected("a number");
  int64_t value = 0;
  const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
  if (error != std::errc{}) expected("a number below 2^63");
  rest_.remove_prefix(end - rest_.data());
  return value;
}

void Scanner::expected(std::string_view what) {
  reject("expected ", what, at_end() ? " at the end" : cat(" at `", rest_, "`"));
}

}  // namespace aicf::jit
