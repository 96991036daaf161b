#include "harness/race/html.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace aicf::harness {
namespace {

constexpr std::string_view kHead = R"(<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">
<title>aicf bench</title>
<style>
:root { color-scheme: light dark; --ink: #1c2128; --faint: #66707b; --rule: #dde1e6; --paper: #fff;
        --gain: #1a73c8; --loss: #d1660f; }
@media (prefers-color-scheme: dark) {
  :root { --ink: #e3e7ec; --faint: #98a2ad; --rule: #343b44; --paper: #14181d; --gain: #5aa9f0;
          --loss: #f0954a; }
}
body { font: 15px/1.45 system-ui, sans-serif; color: var(--ink); background: var(--paper);
       max-width: 1200px; margin: 2em auto; padding: 0 1em; }
h2 { margin-top: 1.8em; }
p, figcaption, th, .faint { color: var(--faint); }
strong { color: var(--ink); }
a { color: inherit; text-decoration: none; }
code { font: 13px ui-monospace, monospace; overflow-wrap: break-word; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; width: 100%; }
th, td { text-align: left; padding: .3em .6em; border-bottom: 1px solid var(--rule); }
th { font-weight: 500; }
.number { text-align: right; white-space: nowrap; font-variant-numeric: tabular-nums; }
.track { position: relative; width: 180px; height: 18px; }
.track::after { content: ""; position: absolute; left: 50%; top: -6px; bottom: -6px;
                border-left: 1px solid var(--faint); }
.track div { position: absolute; top: 2px; bottom: 2px; }
.gain { left: 50%; background: var(--gain); }
.loss { right: 50%; background: var(--loss); }
.wrong, .failed { color: var(--loss); }
details { margin: .4em 0; }
summary { cursor: pointer; }
figure { margin: 0; max-width: 860px; }
svg text { font-size: 13px; fill: var(--faint); }
svg .grid { stroke: var(--rule); }
svg .roof { stroke: var(--ink); stroke-width: 1.5; fill: none; }
svg .best { fill: var(--gain); fill-opacity: .85; }
svg .baseline { fill: none; stroke: var(--loss); stroke-width: 1.5; }
</style>
)";

std::string number_cell(std::string_view text) {
  return fmt::format(R"(<td class="number">{}</td>)", text);
}

std::string number_cells(const std::vector<std::string>& texts) {
  std::string cells;
  for (const std::string& text : texts) cells += number_cell(text);
  return cells;
}

std::string number_headings(const std::vector<std::string>& names) {
  std::string cells;
  for (const auto& name : names) cells += fmt::format(R"(<th class="number">{}</th>)", name);
  return cells;
}

/// Bars are logarithmic, so that twice as fast and half as fast are equally long.
std::string speedup_cells(std::optional<double> speedup, double longest_bar) {
  if (!speedup) return R"(<td colspan="2" class="faint">no baseline</td>)";
  return number_cell(fmt::format("{:.2f}&times;", *speedup)) +
         fmt::format(R"(<td><div class="track"><div class="{}" style="width:{:.1f}%"></div></div>)"
                     "</td>",
                     *speedup >= 1 ? "gain" : "loss",
                     50 * std::abs(std::log(*speedup)) / longest_bar);
}

std::string summary(const Report& report) {
  std::string text =
      fmt::format("<p>{} {} on <strong>{}</strong>.", report.cases.size(),
                  report.cases.size() == 1 ? "case" : "cases", escape_html(report.device));
  if (const auto mean = report.geomean_speedup()) {
    text += fmt::format(" The geometric mean of the speedups is <strong>{:.3f}&times;</strong>.",
                        *mean);
  }
  return text +
         " Times are medians of interleaved rounds; spread is the interquartile range. Compile and "
         "first call are paid once, and are no part of the speedup.</p>\n";
}

std::string speedup_table(const Report& report) {
  double longest_bar = std::log(1.25);
  for (const CaseResult& result : report.cases) {
    longest_bar = std::max(longest_bar, std::abs(std::log(result.speedup().value_or(1))));
  }
  std::vector<std::string> headings = time_headings(report.on_gpu());
  headings.emplace_back("speedup");
  std::string rows;
  for (const CaseResult& result : report.cases) {
    rows += fmt::format("<tr><td><code>{}</code></td>", escape_html(result.title()));
    if (const VariantResult* best = result.best()) {
      const VariantResult* baseline = result.best(Side::baseline);
      rows += fmt::format(R"(<td><code>{}</code>{}<br><code class="faint">{}</code></td>)",
                          escape_html(best->id), result.verified ? "" : " (not verified)",
                          baseline != nullptr ? "against " + escape_html(baseline->id) : "") +
              number_cells(time_cells(result, *best)) +
              speedup_cells(result.speedup(), longest_bar);
    } else {
      rows += fmt::format(R"(<td colspan="{}" class="failed">{}</td>)", headings.size() + 2,
                          escape_html(result.error));
    }
    rows += "</tr>\n";
  }
  return fmt::format(
      "<h2>Speedups</h2>\n<div class=\"scroll\"><table>\n"
      "<tr><th>case</th><th>best variant</th>{}<th></th></tr>\n{}</table></div>\n",
      number_headings(headings), rows);
}

std::string variant_table(const CaseResult& result) {
  std::string rows;
  for (const VariantResult& variant : result.variants) {
    const Standing& standing = variant.standing;
    rows += fmt::format(R"(<tr><td><code>{0}</code></td>{1}<td class="{2}">{2}{3}{4}</td></tr>)"
                        "\n",
                        escape_html(variant.id), number_cells(time_cells(result, variant)),
                        outcome_name(standing.outcome),
                        variant.side == Side::baseline ? " (baseline)" : "",
                        standing.reason.empty() ? "" : ": " + escape_html(standing.reason));
  }
  return fmt::format(
      "<details><summary><code>{}</code></summary><div class=\"scroll\"><table>\n"
      "<tr><th>variant</th>{}<th>fate</th></tr>\n{}</table></div></details>\n",
      escape_html(result.title()), number_headings(time_headings(result.on_gpu)), rows);
}

}  // namespace

std::string escape_html(std::string_view text) {
  std::string escaped;
  for (const char character : text) {
    switch (character) {
      case '&': escaped += "&amp;"; break;
      case '<': escaped += "&lt;"; break;
      case '>': escaped += "&gt;"; break;
      case '"': escaped += "&quot;"; break;
      case '\'': escaped += "&#39;"; break;
      default: escaped += character;
    }
  }
  return escaped;
}

std::string html_report(const Report& report) {
  std::string page =
      std::string(kHead) + "<h1>aicf bench</h1>\n" + summary(report) + speedup_table(report);
  if (const std::string figure = roofline_figure(report); !figure.empty()) {
    page += "<h2>Roofline</h2>\n" + figure;
  }
  page += "<h2>Every variant</h2>\n";
  for (const CaseResult& result : report.cases) page += variant_table(result);
  return page + "</html>\n";
}

}  // namespace aicf::harness
