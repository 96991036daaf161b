#include "core/store/verdict.hpp"

#include <array>

#include "core/store/line_format.hpp"
#include "formats/text.hpp"

namespace aicf::core {
namespace {

constexpr std::array<std::string_view, 9> kOutcomeNames{"passed",       "failed", "no_case",
                                                        "no_reference", "no_op",  "refused",
                                                        "declined",     "error",  "undecided"};

}  // namespace

std::string to_line(const GateVerdict& verdict) {
  std::string fields;
  append_fields(fields, {hash_text(verdict.content_hash), verdict.checker,
                         loader::kGateLevelNames[static_cast<size_t>(verdict.level)], verdict.name,
                         hash_text(verdict.options_hash), verdict.fingerprint, verdict.device,
                         kOutcomeNames[static_cast<size_t>(verdict.outcome)], verdict.reason,
                         formats::real_text(verdict.hung_for)});
  for (const GateSource& source : verdict.sources) {
    append_fields(fields, {source.path, hash_text(source.hash)});
  }
  return seal_line(kVerdictTag, fields);
}

std::optional<GateVerdict> parse_verdict(std::string_view line) {
  std::optional<Fields> fields = unseal_line(kVerdictTag, line);
  if (!fields) return std::nullopt;
  bool known = true;
  const auto index_in = [&](const auto& names) {
    const auto found = std::ranges::find(names, fields->raw());
    known = known && found != names.end();
    return known ? found - names.begin() : 0;
  };
  GateVerdict verdict{.content_hash = fields->hash(),
                      .checker = fields->text(),
                      .level = static_cast<loader::GateLevel>(index_in(loader::kGateLevelNames)),
                      .name = fields->text(),
                      .options_hash = fields->hash(),
                      .fingerprint = fields->text(),
                      .device = fields->text(),
                      .outcome = static_cast<GateVerdict::Outcome>(index_in(kOutcomeNames)),
                      .reason = fields->text(),
                      .hung_for = fields->number<double>()};
  while (!fields->rest().empty()) verdict.sources.push_back({fields->text(), fields->hash()});
  return known && fields->sound() ? std::optional(std::move(verdict)) : std::nullopt;
}

std::string to_line(const Verification& verification) {
  std::string fields;
  append_fields(fields,
                {hash_text(verification.family), hash_text(verification.bucket),
                 hash_text(verification.problem), std::to_string(verification.microseconds)});
  return seal_line(kVerificationTag, fields);
}

std::optional<Verification> parse_verification(std::string_view line) {
  std::optional<Fields> fields = unseal_line(kVerificationTag, line);
  if (!fields) return std::nullopt;
  const Verification verification{fields->hash(), fields->hash(), fields->hash(),
                                  fields->number<uint64_t>()};
  return fields->sound() ? std::optional(verification) : std::nullopt;
}

}  // namespace aicf::core
