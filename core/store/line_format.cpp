#include "core/store/line_format.hpp"

#include <fmt/core.h>

#include "loader/file_state.hpp"
#include "platform/locked_file.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kRaw = "\\\t\n\r";
constexpr std::string_view kEscaped = "\\tnr";

}  // namespace

std::string hash_text(uint64_t hash) { return fmt::format("{:016x}", hash); }

void append_fields(std::string& line, std::initializer_list<std::string_view> fields) {
  for (const std::string_view field : fields) {
    line += '\t';
    for (const char character : field) {
      const size_t special = kRaw.find(character);
      if (special != std::string_view::npos) line += '\\';
      line += special != std::string_view::npos ? kEscaped[special] : character;
    }
  }
}

std::string fields_of(std::initializer_list<std::string_view> fields) {
  std::string line;
  append_fields(line, fields);
  return line;
}

void append_list(std::string& line, std::span<const std::string> items) {
  append_fields(line, {number_text(items.size())});
  for (const std::string& item : items) append_fields(line, {item});
}

std::vector<std::string> Fields::list() {
  std::vector<std::string> items;
  for (auto count = number<size_t>(); count > 0 && sound_; --count) items.push_back(text());
  return items;
}

std::string_view Fields::raw() {
  if (!rest_.starts_with('\t')) {
    sound_ = false;
    return rest_ = {};
  }
  const std::string_view field = rest_.substr(1, rest_.find('\t', 1) - 1);
  rest_.remove_prefix(1 + field.size());
  return field;
}

std::string Fields::text() {
  std::string text(raw());
  for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
    const size_t special = kEscaped.find(text[at + 1]);
    if (special != std::string_view::npos) text.replace(at, 2, 1, kRaw[special]);
  }
  return text;
}

std::string seal_line(std::string_view tag, std::string_view fields) {
  return fmt::format("{}\t{:016x}{}", tag, loader::hash_bytes(fields), fields);
}

std::optional<Fields> unseal_line(std::string_view tag, std::string_view line) {
  if (!line.starts_with(tag)) return std::nullopt;
  if (line.ends_with('\r')) line.remove_suffix(1);
  Fields fields(line.substr(tag.size()));
  const std::string_view checksum = fields.raw();
  if (checksum != hash_text(loader::hash_bytes(fields.rest()))) return std::nullopt;
  return fields;
}

void append_lines(platform::LockedFile& file, std::string_view tag, std::string_view lines) {
  if (file.size() != 0 && file.read(file.size() - 1) != "\n") {
    const std::string text = file.read();
    const size_t start = text.rfind('\n') + 1;  // 0 if there is no line break
    const bool is_whole = unseal_line(tag, std::string_view(text).substr(start)).has_value();
    is_whole ? file.append("\n") : file.truncate(start);
  }
  file.append(lines);
}

}  // namespace aicf::core
