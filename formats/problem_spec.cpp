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

}  // namespace

ProblemSpec parse_problem(std::string op, std::span<const std::string> words) {
  ProblemSpec problem{.op = std::move(op)};
  for (const std::string& word : words) {
    if (is_attribute(word)) {
      problem.attributes.push_back(parse_attribute(word));
    } else {
      problem.operands.push_back(parse_tensor(word));
    }
  }
  return problem;
}

ProblemSpec parse_sample(std::string op, std::string_view line) {
  std::vector<std::string> words;
  for (const std::string_view part : base::split(line, ' ')) {
    if (const std::string_view word = base::trim(part); !word.empty()) words.emplace_back(word);
  }
  return parse_problem(std::move(op), words);
}

std::vector<std::string> to_words(const ProblemSpec& problem) {
  std::vector<std::string> words;
  words.reserve(problem.operands.size() + problem.attributes.size());
  for (const TensorSpec& operand : problem.operands) words.push_back(to_string(operand));
  for (const AttributeText& attribute : problem.attributes) words.push_back(to_word(attribute));
  return words;
}

std::string to_sample(const ProblemSpec& problem) { return base::join(to_words(problem), " "); }

std::string to_string(const ProblemSpec& problem) {
  const std::string sample = to_sample(problem);
  return sample.empty() ? problem.op : problem.op + " " + sample;
}

}  // namespace aicf::formats
