// What the checker and its children say to each other. A child gets one Job as an argument, and
// answers with lines of the form "TOPIC TEXT".
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "harness/check/check.hpp"

namespace aicf::harness {

enum class Task {
  list,       ///< load the plugin and name its variants
  lifecycle,  ///< load and unload it with no GPU in sight
  check,      ///< check some of its variants
  shrink,     ///< run cases smaller than options.problem, until one kills the child too
  cold,       ///< launch options.problem from several threads, before anything else
  count       ///< begin options.problem, which is vast, to see whether the variant stops short
};

struct Job {
  Task task = Task::list;
  std::string path{};
  std::vector<std::string> variants{};  ///< ids
  CheckOptions options{};
};

/// What a child is about to do, so that its death can be put down to it.
struct Step {
  std::string doing{};  ///< such as "launch"; empty: still the step before
  std::string problem{};
  DataKind data = DataKind::noise;
  size_t cases = 0;  ///< of this variant, begun so far
};

/// Steps in which a death means something more than a crash.
namespace step {
/// Followed by where the page lies, such as "past the end of x".
constexpr std::string_view fenced = "launch with a guard page ";
constexpr std::string_view sparse = "launch on sparse memory";
}  // namespace step

namespace topic {
constexpr std::string_view step = "step";        ///< a Step
constexpr std::string_view plugin = "plugin";    ///< a PluginReport
constexpr std::string_view finding = "finding";  ///< a Finding of the variant being checked
constexpr std::string_view variant = "variant";  ///< its VariantReport, less those; on to the next
constexpr std::string_view fault = "fault";      ///< why the GPU is unusable; the child then ends
constexpr std::string_view done = "done";        ///< the job is finished
}  // namespace topic

// Each gives one line, which its counterpart reads.
std::string encode(const Job& job);
std::string encode(const Step& step);
std::string encode(const Finding& finding);
std::string encode(const VariantReport& variant);
std::string encode(const PluginReport& plugin);

Job decode_job(std::string_view text);
Step decode_step(std::string_view text);
Finding decode_finding(std::string_view text);
VariantReport decode_variant(std::string_view text);
PluginReport decode_plugin(std::string_view text);

}  // namespace aicf::harness
