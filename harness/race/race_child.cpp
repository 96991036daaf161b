#include "harness/race/race_child.hpp"

#include <aicf/base/error.hpp>
#include <cstdlib>
#include <map>

#include "core/store/line_format.hpp"
#include "formats/text.hpp"
#include "harness/check/op_finder.hpp"
#include "platform/file.hpp"

namespace aicf::harness {
namespace {

using core::append_fields;
using core::Fields;
using core::number_text;
using formats::real_text;

constexpr std::string_view kResultTopic = "result";

void append_plugin(std::string& line, const loader::Plugin& plugin) {
  append_fields(line, {plugin.library()->file_for_child(), plugin.options_json(),
                       platform::folder_of(plugin.path())});
}

// Word by word, since the path of a .npy file may hold a space.
void append_problem(std::string& line, const Runner& runner) {
  const core::Op& op = runner.problem->op();
  append_plugin(line, op.plugin() != nullptr ? *op.plugin() : runner.variant->plugin());
  append_fields(line, {op.name()});
  core::append_list(line, formats::to_words(runner.problem->spec()));
}

std::string request_for(const core::Context& context, std::span<const Runner> runners,
                        const TimerOptions& options, Purpose purpose) {
  std::string line;
  append_fields(line, {context.registry()->manifest().folder, context.cache_folder(),
                       runners.front().problem->device().name(), real_text(options.seconds),
                       std::to_string(options.seed), number_text(purpose),
                       std::to_string(context.policy().workspace_limit)});
  for (const Runner& runner : runners) {
    append_plugin(line, runner.variant->plugin());
    append_fields(line, {runner.variant->id(), runner.variant->descriptor().fingerprint});
    append_problem(line, runner);
    append_fields(line,
                  {number_text(runner.competitor.side), real_text(runner.competitor.feared_seconds),
                   number_text(runner.competitor.followed)});
  }
  return line;
}

std::string to_fields(const RaceResult& result) {
  const auto cell = [](std::optional<double> seconds) { return real_text(seconds.value_or(-1)); };
  std::string line;
  for (const Standing& standing : result.standings) {
    const Overheads& overheads = standing.overheads;
    append_fields(line,
                  {number_text(standing.outcome), real_text(standing.seconds),
                   real_text(standing.spread), number_text(standing.rounds), standing.reason,
                   cell(overheads.compile), cell(overheads.first_call), cell(overheads.host)});
  }
  return line;
}

RaceResult read_result(Fields& fields, std::span<const Runner> runners) {
  const auto cell = [&] {
    const auto seconds = fields.number<double>();
    return seconds < 0 ? std::nullopt : std::optional(seconds);
  };
  RaceResult result;
  for (const Runner& runner : runners) {
    result.standings.push_back({fields.choice<Outcome>(),
                                fields.number<double>(),
                                fields.number<double>(),
                                fields.number<size_t>(),
                                fields.text(),
                                {cell(), cell(), cell()}});
    if (result.standings.back().outcome == Outcome::won) {
      result.winners.at(static_cast<size_t>(runner.competitor.side)) = result.standings.size() - 1;
    }
  }
  return result;
}

class RaceServer {
 public:
  explicit RaceServer(core::WorkerChannel& parent) : parent_(&parent) {}

  void answer(Fields request) try {
    parent_->send(kResultTopic, to_fields(hold_race(request)));
  } catch (const DeviceLost& error) {
    parent_->die_of_gpu_fault(error.what());
  }

 private:
  using PluginPointer = std::shared_ptr<const loader::Plugin>;

  /// Waking the parent disturbs a CPU's times, so it hears only news, or else once a second.
  void announce(std::vector<size_t> runners) {
    std::ranges::sort(runners);
    if (runners == at_work_ && steady_seconds() < announced_ + 1) return;
    std::string details;
    for (const size_t runner : runners) append_fields(details, {number_text(runner)});
    parent_->announce("the race", details);
    at_work_ = std::move(runners);
    announced_ = steady_seconds();
  }

  PluginPointer read_plugin(Fields& fields) {
    const std::string file = fields.text();
    loader::HostSettings settings = settings_;
    settings.options_json = fields.text();
    settings.plugin_folder = fields.text();
    PluginPointer& plugin = plugins_[file + settings.options_json];
    if (!plugin) plugin = std::make_shared<loader::Plugin>(loader::Library::open(file), settings);
    return plugin;
  }

  /// A plugin that is built from files starts anew if those have changed.
  std::shared_ptr<const core::LoadedVariant> read_variant(Fields& fields) {
    const Fields start = fields;
    for (const bool is_last_try : {false, true}) {
      fields = start;
      const PluginPointer plugin = read_plugin(fields);
      const std::string id = fields.text();
      const std::string fingerprint = fields.text();
      const auto loaded = std::ranges::find(plugin->variants(), id, &loader::VariantCopy::id);
      if (loaded != plugin->variants().end() && loaded->descriptor.fingerprint == fingerprint) {
        return std::make_shared<core::LoadedVariant>(plugin, *loaded);
      }
      if (is_last_try) break;
      std::erase_if(plugins_, [&](const auto& known) { return known.second == plugin; });
    }
    throw base::Error(AICF_ERROR, "the files of a variant have changed since it was loaded");
  }

  /// Runners on one problem must share it.
  const core::Problem& read_problem(Fields& fields, const core::Device& device,
                                    std::map<std::string, core::Problem>& known) {
    const PluginPointer plugin = read_plugin(fields);
    const std::string name = fields.text();
    const std::vector<std::string> words = fields.list();
    const std::shared_ptr<const core::Op> op = op_at_hand(plugin, name);
    if (!op) throw base::Error(AICF_ERROR, "no plugin defines " + name + " any more");
    const formats::ProblemSpec spec = formats::parse_problem(name, words);
    return known.try_emplace(to_string(spec), op, formats::bind(spec, op->descriptor()), device)
        .first->second;
  }

  RaceResult hold_race(Fields fields) {
    at_work_.clear();
    // The op's reference may have been edited, though no variant was.
    std::erase_if(plugins_, [](const auto& known) {
      return known.second && known.second->script() && known.second->watched_files_changed();
    });
    settings_.manifest_folder = fields.text();
    settings_.cache_folder = fields.text();
    const core::Device& device = core::Device::parse(fields.text());
    const TimerOptions options{.seconds = fields.number<double>(),
                               .seed = fields.number<uint64_t>()};
    const auto purpose = fields.choice<Purpose>();
    const auto workspace_limit = fields.number<uint64_t>();

    std::vector<std::shared_ptr<const core::LoadedVariant>> variants;
    std::map<std::string, core::Problem> problems;
    std::vector<Runner> runners;
    while (!fields.rest().empty()) {
      variants.push_back(read_variant(fields));
      runners.push_back(
          {.variant = variants.back().get(),
           .problem = &read_problem(fields, device, problems),
           .competitor = {fields.choice<Side>(), fields.number<double>(), fields.choice<bool>()}});
    }
    return race_here(runners, options, workspace_limit, purpose,
                     [this](std::vector<size_t> at_work) { announce(std::move(at_work)); });
  }

  core::WorkerChannel* parent_;
  loader::HostSettings settings_{
      .log = [this](AicfLogLevel, std::string_view) { parent_->show_life(); }};
  std::map<std::string, PluginPointer> plugins_;
  std::vector<size_t> at_work_;
  double announced_ = 0;
};

}  // namespace

std::shared_ptr<RaceChild> new_child() { return std::make_shared<RaceChild>(); }

std::variant<RaceResult, RaceCrash> RaceChild::race(const core::Context& context,
                                                    std::span<const Runner> runners,
                                                    const TimerOptions& options, Purpose purpose) {
  const double patience =
      runners.front().problem->time_limit(context.registry()->manifest().gate_timeout) +
      options.seconds * static_cast<double>(runners.size());
  RaceResult result;
  const std::optional<core::WorkerDeath> death = worker_.ask(
      request_for(context, runners, options, purpose), {.silence = patience},
      [&](std::string_view /*topic*/, Fields fields) { result = read_result(fields, runners); });
  if (!death) return result;
  if (death->end.killed_from_outside()) throw base::Error(AICF_ERROR, "the race " + death->how());
  if (!death->op_work.empty()) throw base::Error(AICF_ERROR, death->describe());
  RaceCrash crash{death->how(), {}};
  for (Fields details(death->details); !details.rest().empty();) {
    crash.suspects.push_back(details.number<size_t>());
  }
  return crash;
}

void serve_races(core::WorkerChannel& parent) {
  RaceServer server(parent);
  while (parent.answer_next([&](Fields request) { server.answer(request); })) continue;
  std::_Exit(EXIT_SUCCESS);  // whatever a plugin has left running
}

}  // namespace aicf::harness
