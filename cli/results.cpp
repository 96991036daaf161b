#include "cli/results.hpp"

#include <fmt/core.h>

#include "cli/json.hpp"

namespace aicf::cli {
namespace {

using harness::CaseResult;
using harness::Side;
using harness::VariantResult;
using Row = std::vector<std::string>;

Row joined(Row row, const Row& more) {
  row.insert(row.end(), more.begin(), more.end());
  return row;
}

Row figure_headings(bool on_gpu) { return joined(harness::time_headings(on_gpu), {"speedup"}); }

Row figures(const CaseResult& result, const VariantResult& variant) {
  const VariantResult* baseline = result.best(Side::baseline);
  const double seconds = variant.standing.seconds;
  return joined(harness::time_cells(result, variant),
                {baseline != nullptr && seconds > 0
                     ? fmt::format("{:.3f}", baseline->standing.seconds / seconds)
                     : ""});
}

std::string remarks_on(const CaseResult& result, const VariantResult& variant) {
  const harness::Standing& standing = variant.standing;
  std::string text(harness::outcome_name(standing.outcome));
  if (variant.side == Side::baseline)
    text = &variant == result.best(variant.side) ? "baseline" : text;
  if (variant.id == result.dispatched) text += ", dispatch's choice";
  return standing.reason.empty() ? text : text + ": " + standing.reason;
}

Json id_of(const VariantResult* variant) { return variant != nullptr ? Json(variant->id) : Json(); }

Json microseconds_of(const VariantResult* variant) {
  const bool timed = variant != nullptr && variant->standing.seconds > 0;
  return timed ? Json(variant->standing.seconds * 1e6) : Json();
}

Json spread_of(const VariantResult* variant) {
  const bool known = variant != nullptr && variant->standing.rounds > 1;
  return known ? Json(variant->standing.spread) : Json();
}

void add_overheads(Json& json, const VariantResult* variant) {
  const harness::Overheads overheads =
      variant != nullptr ? variant->standing.overheads : harness::Overheads();
  const auto microseconds = [](std::optional<double> s) { return s ? Json(*s * 1e6) : Json(); };
  json["compile_time_us"] = microseconds(overheads.compile);
  json["first_call_time_us"] = microseconds(overheads.first_call);
  json["host_time_us"] = microseconds(overheads.host);
}

Json to_json(const CaseResult& result) {
  Json sizes = Json::object();
  for (const auto& [name, value] : result.sizes) sizes[name] = value;
  Json candidates = Json::array();
  for (const VariantResult& variant : result.variants) {
    candidates.push_back({{"id", variant.id},
                          {"baseline", variant.side == Side::baseline},
                          {"priority", variant.priority},
                          {"fate", harness::outcome_name(variant.standing.outcome)},
                          {"time_us", microseconds_of(&variant)},
                          {"spread", spread_of(&variant)},
                          {"rounds", variant.standing.rounds},
                          {"reason", or_null(variant.standing.reason)}});
    add_overheads(candidates.back(), &variant);
  }
  Json json{{"name", or_null(result.name)},
            {"problem", result.problem},
            {"sizes", std::move(sizes)},
            {"variant", id_of(result.best())},
            {"time_us", microseconds_of(result.best())},
            {"spread", spread_of(result.best())},
            {"bytes", result.bytes},
            {"flops", result.flops},
            {"baseline", or_null(result.baseline_plugin)},
            {"baseline_variant", id_of(result.best(Side::baseline))},
            {"baseline_time_us", microseconds_of(result.best(Side::baseline))},
            {"baseline_spread", spread_of(result.best(Side::baseline))},
            {"speedup", or_null(result.speedup())},
            {"dispatch_variant", or_null(result.dispatched)},
            {"dispatch_time_us", microseconds_of(result.find(result.dispatched))},
            {"verified", result.verified},
            {"error", or_null(result.error)}};
  add_overheads(json, result.best());
  json["candidates"] = std::move(candidates);
  return json;
}

/// A case with a name gives up the end of a long problem, which would push its figures off screen.
std::string short_title(const harness::CaseResult& result) {
  constexpr size_t kWidest = 90;
  std::string title = result.title();
  if (result.name.empty() || title.size() <= kWidest) return title;
  return title.substr(0, title.rfind(' ', kWidest)) + " ...";
}

}  // namespace

void print_case(const CaseResult& result) {
  print_line(result.title());
  if (result.variants.empty()) return;
  const Row headings = figure_headings(result.on_gpu);
  Table table("l" + std::string(headings.size(), 'r') + "l", "  ");
  table.add(joined({"variant"}, headings));
  for (const VariantResult& variant : result.variants) {
    table.add(
        joined(joined({variant.id}, figures(result, variant)), {remarks_on(result, variant)}));
  }
  table.print();
}

void print_summary(const harness::Report& report) {
  const Row headings = figure_headings(report.on_gpu());
  Table table("ll" + std::string(headings.size(), 'r') + "l");
  table.add(joined(joined({"case", "best variant"}, headings), {"baseline"}));
  for (const CaseResult& result : report.cases) {
    const VariantResult* best = result.best();
    const VariantResult* baseline = result.best(Side::baseline);
    table.add(best == nullptr
                  ? Row{short_title(result), "none"}
                  : joined(joined({short_title(result), best->id}, figures(result, *best)),
                           {baseline != nullptr ? baseline->id : ""}));
  }
  const bool several = report.cases.size() > 1;
  if (several) table.print();
  const std::optional<double> mean = report.geomean_speedup();
  const std::string_view label = several ? "geometric mean speedup" : "speedup";
  print_line(mean ? fmt::format("{} {:.3f} on {}", label, *mean, report.device)
                  : "on " + report.device);
}

void warn_of_faulty_variants(std::string_view problem, std::span<const VariantResult> variants) {
  for (const VariantResult& variant : variants) {
    if (variant.standing.outcome == harness::Outcome::wrong) {
      warn(fmt::format("{} is wrong on {}: {}", variant.id, problem, variant.standing.reason));
    } else if (is_failure(variant.standing.outcome)) {
      warn(fmt::format("{} failed on {}: {}", variant.id, problem, variant.standing.reason));
    }
  }
}

void print_report_json(const harness::Report& report) {
  Json cases = Json::array();
  for (const CaseResult& result : report.cases) cases.push_back(to_json(result));
  print_json({{"device", report.device},
              {"geomean_speedup", or_null(report.geomean_speedup())},
              {"cases", std::move(cases)}});
}

}  // namespace aicf::cli
