#include "core/store/tuning_entry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "core/model/problem.hpp"
#include "core/model/variant.hpp"
#include "core/store/line_format.hpp"

namespace aicf::core {
namespace {

std::vector<int64_t> read_sizes(Fields& fields) {
  std::vector<int64_t> values;
  for (std::string_view list = fields.raw(); !list.empty();) {
    const std::string_view item = list.substr(0, list.find(','));
    values.push_back(fields.number<int64_t>(item));
    list.remove_prefix(std::min(item.size() + 1, list.size()));
  }
  return values;
}

Timing read_timing(Fields& fields) {
  return {fields.text(),           fields.hash(),
          fields.text(),           fields.number<double>(fields.raw()),
          fields.raw() == "wrong", fields.text()};
}

std::optional<TuningEntry> parse(std::string_view line, bool with_timings) {
  std::optional<Fields> fields = unseal_line(kTuningTag, line);
  if (!fields) return std::nullopt;
  TuningEntry entry{fields->text(), fields->text(), fields->text(), read_sizes(*fields),
                    fields->text(), fields->text(), fields->text()};
  while (with_timings && !fields->rest().empty()) {
    const Timing& timing = entry.timings.emplace_back(read_timing(*fields));
    if (!std::isfinite(timing.time_us) || timing.time_us < 0) return std::nullopt;
  }
  return fields->sound() ? std::optional(std::move(entry)) : std::nullopt;
}

}  // namespace

Timing Timing::of(const LoadedVariant& variant, double time_us) {
  return {variant.id(), variant.plugin().content_hash(), variant.descriptor().fingerprint, time_us};
}

bool Timing::is_current(const LoadedVariant& variant) const {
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

// problem_key.cpp spells what may follow an alignment.
std::string fully_aligned(std::string key) {
  for (size_t slash = 0; (slash = key.find('/', slash)) != std::string::npos;) {
    const size_t end = std::min(key.find_first_of("/% ", ++slash), key.size());
    const std::string_view number = std::string_view(key).substr(slash, end - slash);
    const bool is_stride = key[end] == '/' && key.compare(end, 8, "/aliased") != 0;
    if (!is_stride && (number == "16" || number == "32" || number == "64" || number == "128")) {
      key.replace(slash, number.size(), "256");
    }
  }
  return key;
}

std::string to_line(const TuningEntry& entry) {
  std::string sizes;
  for (const int64_t size : entry.sizes) sizes += (sizes.empty() ? "" : ",") + std::to_string(size);
  std::string fields;
  append_fields(fields, {entry.device, entry.key, entry.class_key, sizes, entry.problem,
                         entry.driver_version, entry.winner});
  for (const Timing& timing : entry.timings) {
    const bool timed = std::isfinite(timing.time_us) && timing.time_us > 0;
    append_fields(fields, {timing.id, hash_text(timing.content_hash), timing.fingerprint,
                           fmt::format("{}", timed ? timing.time_us : 0),
                           timing.wrong ? "wrong" : "ok", timing.note});
  }
  return seal_line(kTuningTag, fields);
}

std::optional<TuningEntry> parse_line(std::string_view line) { return parse(line, true); }

std::optional<TuningEntry> parse_line_head(std::string_view line) { return parse(line, false); }

}  // namespace aicf::core
