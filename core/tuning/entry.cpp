#include "core/tuning/entry.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "core/problem.hpp"
#include "core/variant.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kTag = "aicf-tuning-1";
constexpr std::string_view kRaw = "\\\t\n\r";
constexpr std::string_view kEscaped = "\\tnr";

std::string checksum_of(std::string_view text) {
  return fmt::format("{:016x}", XXH3_64bits(text.data(), text.size()));
}

void append_field(std::string& line, std::string_view text) {
  line += '\t';
  for (const char character : text) {
    const size_t special = kRaw.find(character);
    if (special != std::string_view::npos) line += '\\';
    line += special != std::string_view::npos ? kEscaped[special] : character;
  }
}

/// Reads the fields of a line, each of which follows a tab.
class Fields {
 public:
  explicit Fields(std::string_view text) : rest_(text) {}

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] bool sound() const { return sound_; }

  std::string_view raw() {
    if (!rest_.starts_with('\t')) {
      sound_ = false;
      return rest_ = {};
    }
    const std::string_view field = rest_.substr(1, rest_.find('\t', 1) - 1);
    rest_.remove_prefix(1 + field.size());
    return field;
  }

  std::string text() {
    std::string text(raw());
    for (size_t at = 0; (at = text.find('\\', at)) != std::string::npos; ++at) {
      const size_t special = kEscaped.find(text[at + 1]);
      if (special != std::string_view::npos) text.replace(at, 2, 1, kRaw[special]);
    }
    return text;
  }

  template <class Number, class... Base>
  Number number(std::string_view field, Base... base) {
    Number value{};
    const char* end = field.data() + field.size();
    const auto [stop, error] = std::from_chars(end - field.size(), end, value, base...);
    if (error != std::errc() || stop != end) sound_ = false;
    return value;
  }

  std::vector<int64_t> sizes() {
    std::vector<int64_t> values;
    for (std::string_view list = raw(); !list.empty();) {
      const std::string_view item = list.substr(0, list.find(','));
      values.push_back(number<int64_t>(item));
      list.remove_prefix(std::min(item.size() + 1, list.size()));
    }
    return values;
  }

  Timing timing() {
    Timing timing{text(),           number<uint64_t>(raw(), 16),
                  text(),           number<double>(raw()),
                  raw() == "wrong", text()};
    if (!std::isfinite(timing.time_us) || timing.time_us < 0) sound_ = false;
    return timing;
  }

 private:
  std::string_view rest_;
  bool sound_ = true;
};

std::optional<TuningEntry> parse(std::string_view line, bool with_timings) {
  if (!line.starts_with(kTag)) return std::nullopt;
  if (line.ends_with('\r')) line.remove_suffix(1);
  Fields fields(line.substr(kTag.size()));
  const std::string_view checksum = fields.raw();
  if (checksum != checksum_of(fields.rest())) return std::nullopt;
  TuningEntry entry{fields.text(), fields.text(), fields.text(), fields.sizes(),
                    fields.text(), fields.text(), fields.text()};
  while (with_timings && !fields.rest().empty()) entry.timings.push_back(fields.timing());
  return fields.sound() ? std::optional(std::move(entry)) : std::nullopt;
}

}  // namespace

Timing Timing::of(const Variant& variant, double time_us) {
  return {variant.id(), variant.plugin().content_hash(), variant.descriptor().fingerprint, time_us};
}

bool Timing::is_current(const Variant& variant) const {
  return fingerprint == variant.descriptor().fingerprint &&
         content_hash == variant.plugin().content_hash();
}

TuningEntry TuningEntry::of(const Problem& problem) {
  return {.device = problem.device().model(),
          .key = problem.key(),
          .class_key = problem.class_key(),
          .sizes = {problem.sizes().begin(), problem.sizes().end()},
          .problem = formats::to_string(problem.spec()),
          .driver_version = problem.device().driver_version()};
}

const Timing* TuningEntry::find(std::string_view id) const {
  const auto found = std::ranges::find(timings, id, &Timing::id);
  return found != timings.end() ? &*found : nullptr;
}

std::string to_line(const TuningEntry& entry) {
  std::string sizes;
  for (const int64_t size : entry.sizes) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  std::string fields;
  const auto append = [&](std::initializer_list<std::string_view> texts) {
    for (const std::string_view text : texts) append_field(fields, text);
  };
  append({entry.device, entry.key, entry.class_key, sizes, entry.problem, entry.driver_version,
          entry.winner});
  for (const Timing& timing : entry.timings) {
    const bool timed = std::isfinite(timing.time_us) && timing.time_us > 0;
    append({timing.id, fmt::format("{:016x}", timing.content_hash), timing.fingerprint,
            fmt::format("{}", timed ? timing.time_us : 0), timing.wrong ? "wrong" : "ok",
            timing.note});
  }
  return fmt::format("{}\t{}{}", kTag, checksum_of(fields), fields);
}

std::optional<TuningEntry> parse_line(std::string_view line) { return parse(line, true); }

std::optional<TuningEntry> parse_line_head(std::string_view line) { return parse(line, false); }

}  // namespace aicf::core
