// A problem as a line of text. Its binding to an op is in binding.cpp.
#include "formats/problem_spec.hpp"

#include <algorithm>

#include "formats/text.hpp"

namespace aicf::formats {
namespace {

bool is_attribute(std::string_view word) {
  const size_t equals = word.find('=');
  return equals != std::string_view::npos && base::is_identifier(word.substr(0, equals)) &&
         !looks_like_tensor(word.substr(equals + 1));
}

std::string to_word(const AttributeText& attribute) {
  return attribute.name + "=" + attribute.value;
}

/// Undoes what spaces do to the operands of a message or of Python: "f32[4," "8]," is one word.
std::vector<std::string> rejoined(std::span<const std::string> words) {
  std::vector<std::string> whole;
  bool is_open = false;
  for (const std::string& word : words) {
    std::string& joined = is_open ? whole.back() += word : whole.emplace_back(word);
    const size_t bracket = word.find_last_of("[]()");
    if (bracket != std::string::npos) is_open = word[bracket] == '[' || word[bracket] == '(';
    is_open = is_open && word.ends_with(',');
    if (!is_open && word.ends_with(',')) joined.pop_back();
  }
  return whole;
}

}  // namespace

ProblemSpec parse_problem(std::string op, std::span<const std::string> words) {
  ProblemSpec problem{.op = std::move(op)};
  for (const std::string& word : rejoined(words)) {
    if (is_attribute(word)) {
      problem.attributes.push_back(parse_attribute(word));
    } else {
      problem.operands.push_back(parse_tensor(word));
    }
  }
  return problem;
}

ProblemSpec parse_sample(std::string op, std::string_view line) {
  return parse_problem(std::move(op), split_words(line));
}

ProblemSpec parse_line(std::string_view line) {
  line = base::trim(line);
  const std::string_view op = line.substr(0, line.find_first_of("( \t\r\n"));
  line.remove_prefix(op.size());
  if (line.starts_with('(') && line.ends_with(')')) line = line.substr(1, line.size() - 2);
  return parse_sample(std::string(op), line);
}

std::vector<std::string> to_words(const ProblemSpec& problem) {
  std::vector<std::string> words;
  words.reserve(problem.operands.size() + problem.attributes.size());
  for (const TensorSpec& operand : problem.operands) words.push_back(to_string(operand));
  for (const AttributeText& attribute : problem.attributes) words.push_back(to_word(attribute));
  return words;
}

std::string to_sample(const ProblemSpec& problem) {
  std::vector<std::string> words = to_words(problem);
  for (size_t i = 0; i < words.size(); ++i) {
    const bool names_file = i < problem.operands.size() && !problem.operands[i].path.empty();
    if (names_file || words[i].find_first_of(" \t\r\n'\"") != std::string::npos) {
      words[i] = shell_word(words[i]);
    }
  }
  return base::join(words, " ");
}

std::string to_string(const ProblemSpec& problem) {
  const std::string sample = to_sample(problem);
  return sample.empty() ? problem.op : problem.op + " " + sample;
}

}  // namespace aicf::formats
