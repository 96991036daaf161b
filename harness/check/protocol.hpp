// What the checker and its workers say to each other. Each worker gets one Job.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/gate/worker_process.hpp"
#include "harness/check/check.hpp"

namespace aicf::harness {

struct Job {
  Task task = Task::list;
  std::string path{};
  std::vector<std::string> variants{};  ///< ids
  CheckOptions options{};
};

/// What a worker is about to do, so that its death can be put down to it.
struct Step {
  std::string doing{};  ///< such as "launch"; empty: still the step before
  std::string problem{};
  DataKind data = DataKind::noise;
  size_t cases = 0;           ///< of this variant, begun so far
  bool is_of_plugin = false;  ///< it starts or stops the plugin, and concerns no one variant
};

/// Steps in which a death means something more than a crash.
namespace step {
/// Followed by where the page lies, such as "past the end of x".
constexpr std::string_view fenced = "launch with a guard page ";
constexpr std::string_view sparse = "launch on sparse memory";
}  // namespace step

namespace topic {
constexpr std::string_view plugin = "plugin";    ///< a PluginReport
constexpr std::string_view finding = "finding";  ///< a Finding of the variant being checked
constexpr std::string_view variant = "variant";  ///< its VariantReport, less those; on to the next
}  // namespace topic

/// The whole life of a worker.
void serve_check(core::WorkerChannel& parent);

std::string to_fields(const Job& job);
Job read_job(core::Fields fields);

void announce(core::WorkerChannel& parent, const Step& step);
Step last_step_of(const core::WorkerDeath& death);

// Each of these is one field, of JSON.
std::string encode(const Finding& finding);
std::string encode(const VariantReport& variant);
std::string encode(const PluginReport& plugin);

Finding decode_finding(std::string_view text);
VariantReport decode_variant(std::string_view text);
PluginReport decode_plugin(std::string_view text);

}  // namespace aicf::harness
