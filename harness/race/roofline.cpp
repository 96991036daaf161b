#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "harness/race/html.hpp"

namespace aicf::harness {
namespace {

constexpr double kWidth = 860;
constexpr double kHeight = 440;
constexpr double kLeft = 72;
constexpr double kRight = kWidth - 24;
constexpr double kTop = 16;
constexpr double kBottom = kHeight - 48;

struct Point {
  double intensity;  // flops per byte
  double teraflops;
  Side side;
  std::string label;
};

/// A logarithmic axis of whole decades that holds `lowest` and `highest` with room to spare.
struct Axis {
  Axis(double lowest, double highest, double start_pixel, double end_pixel)
      : first_decade(static_cast<int>(std::floor(std::log10(lowest / 1.3)))),
        last_decade(static_cast<int>(std::ceil(std::log10(highest * 1.3)))),
        start(start_pixel),
        end(end_pixel) {}

  [[nodiscard]] double pixel(double value) const {
    return std::lerp(start, end, (std::log10(value) - first_decade) / (last_decade - first_decade));
  }

  int first_decade;
  int last_decade;
  double start;
  double end;
};

std::vector<Point> points_of(const Report& report) {
  std::vector<Point> points;
  for (const CaseResult& result : report.cases) {
    for (const Side side : {Side::baseline, Side::contenders}) {
      const VariantResult* best = result.best(side);
      if (best == nullptr || !(best->flops > 0 && result.bytes > 0)) continue;
      const double rate = result.flops / best->standing.seconds;
      points.push_back(
          {result.flops / result.bytes, rate / 1e12, side,
           fmt::format("{}\n{}: {} TFLOP/s", result.title(), best->id, format_tera(rate))});
    }
  }
  return points;
}

std::string label(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)"
                     "\n",
                     x, y, anchor, text);
}

std::string grid(const Axis& x, const Axis& y) {
  std::string lines;
  std::string labels;
  for (int decade = x.first_decade; decade <= x.last_decade; ++decade) {
    const double value = std::pow(10, decade);
    lines += fmt::format("M{:.1f} {}V{}", x.pixel(value), kTop, kBottom);
    labels += label(x.pixel(value), kBottom + 18, "middle", fmt::format("{:g}", value));
  }
  for (int decade = y.first_decade; decade <= y.last_decade; ++decade) {
    const double value = std::pow(10, decade);
    lines += fmt::format("M{} {:.1f}H{}", kLeft, y.pixel(value), kRight);
    labels += label(kLeft - 8, y.pixel(value) + 4, "end", fmt::format("{:g}", value));
  }
  return fmt::format(R"svg(<path class="grid" d="{}"/>{}{}<g transform="rotate(-90)">{}</g>)svg",
                     lines, labels,
                     label((kLeft + kRight) / 2, kHeight - 6, "middle", "FLOP per byte"),
                     label(-(kTop + kBottom) / 2, 14, "middle", "TFLOP/s"));
}

std::string roof(const Axis& x, const Axis& y, double teraflops, double terabytes) {
  const double entry =
      std::max(std::pow(10, x.first_decade), std::pow(10, y.first_decade) / terabytes);
  return fmt::format(R"(<path class="roof" d="M{:.1f} {:.1f}L{:.1f} {:.1f}H{}"/>)", x.pixel(entry),
                     y.pixel(entry * terabytes), x.pixel(teraflops / terabytes), y.pixel(teraflops),
                     kRight);
}

}  // namespace

std::string roofline_figure(const Report& report) {
  const std::vector<Point> points = points_of(report);
  if (points.empty()) return {};
  const auto [least_intense, most_intense] = std::ranges::minmax(points, {}, &Point::intensity);
  const auto [slowest, fastest] = std::ranges::minmax(points, {}, &Point::teraflops);
  double terabytes = report.sweep_bytes_per_second / 1e12;
  for (const Point& point : points) {
    terabytes = std::max(terabytes, point.teraflops / point.intensity);
  }
  const double ridge = fastest.teraflops / terabytes;
  const Axis x(std::min(least_intense.intensity, ridge), most_intense.intensity, kLeft, kRight);
  const Axis y(slowest.teraflops, fastest.teraflops, kBottom, kTop);

  std::string shapes = grid(x, y) + roof(x, y, fastest.teraflops, terabytes);
  for (const Point& point : points) {
    const bool baseline = point.side == Side::baseline;
    shapes += fmt::format(R"(<circle class="{}" cx="{:.1f}" cy="{:.1f}" r="{}">)"
                          "<title>{}</title></circle>\n",
                          baseline ? "baseline" : "best", x.pixel(point.intensity),
                          y.pixel(point.teraflops), baseline ? 6 : 4, escape_html(point.label));
  }
  return fmt::format(
      R"(<figure><svg viewBox="0 0 {} {}" role="img" aria-label="Roofline">{}</svg>)"
      "<figcaption>Dots are the best variants and rings are their baselines; point at one to see "
      "its case. The roof is the highest rates measured in this run{}, {} TB/s and {} TFLOP/s, not "
      "the datasheet's.</figcaption></figure>\n",
      kWidth, kHeight, shapes,
      report.sweep_bytes_per_second > 0 ? " (a plain sweep of memory included)" : "",
      format_tera(terabytes * 1e12), format_tera(fastest.teraflops * 1e12));
}

}  // namespace aicf::harness
