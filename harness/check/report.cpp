#include "harness/check/report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "formats/names.hpp"
#include "formats/text.hpp"

namespace aicf::harness {
namespace {

bool has_unchecked(const PluginReport& plugin) {
  return !plugin.unchecked.empty() ||
         std::ranges::count(plugin.variants, Verdict::not_checked, &VariantReport::verdict) != 0;
}

std::string counted(size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string coverage_of(const Coverage& coverage) {
  if (coverage.claims.empty()) return "";
  const auto share = [](std::span<const Coverage::Item> items, std::string_view noun) {
    return fmt::format("{} of {}", items.size() - unreached(items).size(),
                       counted(items.size(), noun));
  };
  return ", covering " + share(coverage.claims, "claim") +
         (coverage.pairs.empty() ? "" : " and " + share(coverage.pairs, "pair"));
}

std::string outcome_of(const VariantReport& variant) {
  switch (variant.verdict()) {
    case Verdict::passed:
      return fmt::format("passed       {} in {:.1f} s{}", counted(variant.cases, "case"),
                         variant.seconds, coverage_of(variant.coverage));
    case Verdict::failed:
      return variant.failed_cases == 0 ? "FAILED"
                                       : fmt::format("FAILED       {} of {}", variant.failed_cases,
                                                     counted(variant.cases, "case"));
    default: return "not checked  " + variant.unchecked_reason;
  }
}

std::string overview_of(const PluginReport& plugin) {
  size_t width = 0;
  for (const VariantReport& variant : plugin.variants) width = std::max(width, variant.id.size());
  std::string text = fmt::format("{} ({})\n", plugin.name, plugin.path);
  for (const Finding& finding : plugin.findings) {
    text += fmt::format("  FAILED: {}\n", name_of(finding.rule));
  }
  for (const std::string& omission : plugin.unchecked) {
    text += fmt::format("  not checked: {}\n", omission);
  }
  for (const VariantReport& variant : plugin.variants) {
    text += fmt::format("  {:{}}  {}\n", variant.id, width, outcome_of(variant));
    const std::vector<std::string> pairs = unreached(variant.coverage.pairs);
    if (variant.verdict() != Verdict::passed || pairs.empty()) continue;
    text += fmt::format("  {:{}}  {:13}no case had {}\n", "", width, "", base::join(pairs, ", "));
  }
  if (std::ranges::any_of(plugin.variants, &VariantReport::is_calibrated)) {
    text +=
        "  tolerances are calibrated from the reference, run at the kernel's precision against "
        "float64\n";
  }
  return text;
}

std::string failures_of(const PluginReport& plugin) {
  std::string text;
  for (const Finding& finding : plugin.findings) {
    text += fmt::format("\nFAILED {} {}", plugin.name, to_text(finding, ""));
  }
  for (const VariantReport& variant : plugin.variants) {
    for (const Finding& finding : variant.findings) {
      text += fmt::format("\nFAILED {} {}", variant.id, to_text(finding, variant.op));
    }
  }
  return text;
}

}  // namespace

Finding error_finding(Rule rule, std::string message) {
  return {.rule = rule, .message = std::move(message), .cause = Cause::unknown};
}

std::vector<std::string> unreached(std::span<const Coverage::Item> items) {
  std::vector<std::string> names;
  for (const Coverage::Item& item : items) {
    if (item.cases == 0) names.push_back(base::join(item.names, " with "));
  }
  return names;
}

Verdict VariantReport::verdict() const {
  if (!findings.empty()) return Verdict::failed;
  return cases == 0 || !unchecked_reason.empty() ? Verdict::not_checked : Verdict::passed;
}

Verdict verdict_of(const PluginReport& plugin) {
  if (!plugin.findings.empty() ||
      std::ranges::count(plugin.variants, Verdict::failed, &VariantReport::verdict) != 0) {
    return Verdict::failed;
  }
  return has_unchecked(plugin) ? Verdict::not_checked : Verdict::passed;
}

size_t CheckReport::count(Verdict verdict) const {
  size_t total = 0;
  for (const PluginReport& plugin : plugins) {
    total += std::ranges::count(plugin.variants, verdict, &VariantReport::verdict);
    if (verdict == Verdict::failed) total += plugin.findings.size();
    if (verdict == Verdict::not_checked) total += plugin.unchecked.size();
  }
  return total;
}

bool CheckReport::incomplete() const {
  return std::ranges::any_of(plugins, [](const PluginReport& plugin) {
    return plugin.must_be_checked && has_unchecked(plugin);
  });
}

std::string_view name_of(Verdict verdict) {
  constexpr std::array<std::string_view, 3> kNames{"passed", "failed", "not_checked"};
  return kNames[static_cast<size_t>(verdict)];
}

std::string to_text(const Finding& finding, std::string_view op) {
  std::string text = fmt::format("[{}] {}\n", name_of(finding.rule), finding.message);
  const auto add = [&](std::string_view label, std::string_view line) {
    text += fmt::format("  {:<11}{}\n", label, line);
  };
  if (!finding.problem.empty()) {
    add("case", fmt::format("{} {}, on {} data", op, finding.problem, name_of(finding.data)));
  }
  if (finding.mismatch) add("first", finding.mismatch->describe());
  for (const std::string& row : finding.map) add(&row == finding.map.data() ? "map" : "", row);
  for (const std::string& note : finding.notes) add("note", note);
  if (!finding.reproduce.empty()) add("reproduce", finding.reproduce);
  return text;
}

std::string to_text(const CheckReport& report) {
  std::string text;
  for (const PluginReport& plugin : report.plugins) text += overview_of(plugin);
  for (const PluginReport& plugin : report.plugins) text += failures_of(plugin);
  text += fmt::format("\n{} passed, {} failed, {} not checked, in {:.1f} s with seed {}\n",
                      report.count(Verdict::passed), report.count(Verdict::failed),
                      report.count(Verdict::not_checked), report.seconds, report.seed);
  if (report.incomplete()) {
    text += "What was not checked has not passed. Give --allow-unchecked to accept that.\n";
  }
  return formats::printable(text);
}

}  // namespace aicf::harness
