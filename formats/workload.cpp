#include "formats/workload.hpp"

#include <algorithm>
#include <charconv>
#include <unordered_map>

#include "formats/error.hpp"
#include "formats/text.hpp"
#include "formats/toml_reader.hpp"
#include "platform/file.hpp"

namespace aicf::formats {
namespace {

std::string read_attribute_value(const TomlValue& value) {
  if (value.is_string()) return value.as_string();
  if (value.is_bool()) return value.as_bool() ? "true" : "false";
  if (value.is_integer()) return std::to_string(value.as_integer());
  if (value.is_real()) return real_text(value.as_real());
  if (!value.is_array()) value.reject_type("a number, a boolean, a string or an array of integers");
  std::vector<int64_t> integers;
  for (const TomlValue& element : value.as_array()) integers.push_back(element.as_integer());
  return base::join(integers, ",");
}

TensorSpec read_operand(const TomlValue& value, const std::string& path) {
  const std::string text = value.as_string();
  return within(value.where(), [&] {
    TensorSpec operand = parse_tensor(text);
    if (!operand.path.empty())
      operand.path = platform::absolute_path(operand.path, platform::folder_of(path));
    return operand;
  });
}

WorkloadCase read_case(const TomlValue& table, const std::string& path) {
  table.allow_keys({"op", "inputs", "attrs", "name", "count"});
  WorkloadCase result{.problem = {.op = table.require("op").as_string()}, .where = table.where()};
  for (const TomlValue& input : table.require("inputs").as_array()) {
    result.problem.operands.push_back(read_operand(input, path));
  }
  if (const auto attrs = table.find("attrs")) {
    for (const TomlValue& value : attrs->as_table()) {
      result.problem.attributes.push_back({value.key(), read_attribute_value(value)});
    }
  }
  if (const auto name = table.find("name")) result.name = name->as_string();
  if (const auto count = table.find("count")) {
    result.count = count->as_integer();
    if (result.count < 1) reject("{}: 'count' must be at least 1", count->where());
  }
  return result;
}

/// Whether TOML reads this text, unquoted, as a value that prints as the same text.
bool is_plain_value(const std::string& text) {
  double number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return text == "true" || text == "false" || (text != "-0" && text == real_text(number));
}

std::string format_attribute(const AttributeText& attribute) {
  const auto& [name, value] = attribute;
  return fmt::format("{} = {}", base::is_identifier(name) ? name : toml_string(name),
                     is_plain_value(value) ? value : toml_string(value));
}

/// The same for problems that differ only in the order of what they give by name.
std::string identity_of(ProblemSpec problem) {
  std::ranges::stable_sort(problem.operands, {}, &TensorSpec::name);
  std::ranges::sort(problem.attributes, {}, &AttributeText::name);
  return to_string(problem);
}

}  // namespace

std::vector<WorkloadCase> read_workload(const std::string& path) {
  return parse_workload(platform::read_file(path, kMaxWorkloadBytes), path);
}

std::vector<WorkloadCase> parse_workload(std::string_view text, const std::string& path) {
  const TomlValue top = TomlValue::parse(text, path);
  top.check_version();
  top.allow_keys({"version", "case"});
  std::vector<WorkloadCase> cases;
  if (const auto tables = top.find("case")) {
    for (const TomlValue& table : tables->as_array()) cases.push_back(read_case(table, path));
  }
  return cases;
}

std::string format_case(const WorkloadCase& entry) {
  const ProblemSpec& problem = entry.problem;
  std::vector<std::string> inputs(problem.operands.size());
  std::ranges::transform(problem.operands, inputs.begin(),
                         [](const TensorSpec& operand) { return toml_string(to_string(operand)); });
  std::vector<std::string> attrs(problem.attributes.size());
  std::ranges::transform(problem.attributes, attrs.begin(), format_attribute);

  std::string text = "\n[[case]]\n";
  if (!entry.name.empty()) text += fmt::format("name = {}\n", toml_string(entry.name));
  text +=
      fmt::format("op = {}\ninputs = [{}]\n", toml_string(problem.op), base::join(inputs, ", "));
  if (!attrs.empty()) text += fmt::format("attrs = {{ {} }}\n", base::join(attrs, ", "));
  if (entry.count != 1) text += fmt::format("count = {}\n", entry.count);
  return text;
}

std::string format_workload(std::span<const WorkloadCase> cases) {
  std::string text = "version = 1\n";
  for (const WorkloadCase& entry : cases) text += format_case(entry);
  return text;
}

void merge_workload(std::vector<WorkloadCase>& into, std::span<const WorkloadCase> cases) {
  std::unordered_map<std::string, size_t> positions;
  for (size_t i = 0; i < into.size(); ++i) positions.emplace(identity_of(into[i].problem), i);
  for (const WorkloadCase& entry : cases) {
    const auto [position, is_new] = positions.emplace(identity_of(entry.problem), into.size());
    if (is_new) {
      into.push_back(entry);
    } else {
      int64_t& count = into[position->second].count;
      count += std::min(entry.count, INT64_MAX - count);
    }
  }
}

}  // namespace aicf::formats
