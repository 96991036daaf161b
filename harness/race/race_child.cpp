// The parent sends a race as one line. The child answers with lines that begin with a topic.
#include "harness/race/race_child.hpp"

#include <fmt/core.h>

#include <aicf/base/error.hpp>
#include <cstdlib>
#include <map>

#include "core/store/line_format.hpp"
#include "formats/text.hpp"
#include "harness/check/op_finder.hpp"
#include "loader/locations.hpp"
#include "platform/file.hpp"

namespace aicf::harness {
namespace {

using core::append_fields;
using core::Fields;
using formats::real_text;

constexpr std::string_view kAtWork = "at work";  // the indices of some runners
constexpr std::string_view kAlive = "alive";
constexpr std::string_view kResult = "result";
constexpr std::string_view kError = "error";  // a status and a message
constexpr std::string_view kLost = "lost";    // how the device was lost

template <class Number>
Number next(Fields& fields) {
  return fields.number<Number>(fields.raw());
}

template <class Integer>
std::string whole(Integer value) {
  return std::to_string(static_cast<int64_t>(value));
}

void append_plugin(std::string& line, const loader::Plugin& plugin) {
  append_fields(line, {plugin.library()->file_for_child(), plugin.options_json(),
                       platform::folder_of(plugin.path())});
}

// Word by word, since the path of a .npy file may hold a space.
void append_problem(std::string& line, const Runner& runner) {
  const core::Op& op = runner.problem->op();
  append_plugin(line, op.plugin() != nullptr ? *op.plugin() : runner.variant->plugin());
  const std::vector<std::string> words = formats::to_words(runner.problem->spec());
  append_fields(line, {op.name(), whole(words.size())});
  for (const std::string& word : words) append_fields(line, {word});
}

std::string order_for(const core::Context& context, std::span<const Runner> runners,
                      const TimerOptions& options, Purpose purpose) {
  std::string line;
  append_fields(line, {context.registry()->manifest().folder, context.cache_folder(),
                       runners.front().problem->device().name(), real_text(options.seconds),
                       std::to_string(options.seed), whole(purpose),
                       std::to_string(context.policy().workspace_limit)});
  for (const Runner& runner : runners) {
    append_plugin(line, runner.variant->plugin());
    append_fields(line, {runner.variant->id(), runner.variant->descriptor().fingerprint});
    append_problem(line, runner);
    append_fields(line, {whole(runner.entrant.side), real_text(runner.entrant.feared_seconds),
                         whole(runner.entrant.followed)});
  }
  return line + "\n";
}

std::string to_line(const RaceResult& result) {
  const auto cell = [](std::optional<double> seconds) { return real_text(seconds.value_or(-1)); };
  std::string line;
  append_fields(line, {kResult});
  for (const Standing& standing : result.standings) {
    const Overheads& overheads = standing.overheads;
    append_fields(line,
                  {whole(standing.outcome), real_text(standing.seconds), real_text(standing.spread),
                   whole(standing.rounds), standing.reason, cell(overheads.compile),
                   cell(overheads.first_call), cell(overheads.host)});
  }
  return line;
}

RaceResult read_result(Fields& fields, std::span<const Runner> runners) {
  const auto cell = [&] {
    const auto seconds = next<double>(fields);
    return seconds < 0 ? std::nullopt : std::optional(seconds);
  };
  RaceResult result;
  for (const Runner& runner : runners) {
    result.standings.push_back({static_cast<Outcome>(next<int>(fields)),
                                next<double>(fields),
                                next<double>(fields),
                                next<size_t>(fields),
                                fields.text(),
                                {cell(), cell(), cell()}});
    if (result.standings.back().outcome == Outcome::won) {
      result.winners.at(static_cast<size_t>(runner.entrant.side)) = result.standings.size() - 1;
    }
  }
  return result;
}

class RaceServer {
 public:
  void serve() {
    while (const std::optional<std::string> line = from_parent_.read()) {
      try {
        parent_.write(to_line(hold_race(Fields(*line))));
      } catch (const base::Error& error) {
        send({kError, whole(error.status()), error.what()});
      } catch (const DeviceLost& error) {
        return send({kLost, error.what()});
      }
    }
  }

 private:
  using PluginPointer = std::shared_ptr<const loader::Plugin>;

  void send(std::initializer_list<std::string_view> fields) const {
    std::string line;
    append_fields(line, fields);
    parent_.write(line);
  }

  /// Waking the parent disturbs a CPU's times, so it hears only news, or else once a second.
  void announce(std::vector<size_t> entrants) {
    std::ranges::sort(entrants);
    if (entrants == at_work_ && steady_seconds() < announced_ + 1) return;
    std::string line;
    append_fields(line, {kAtWork});
    for (const size_t entrant : entrants) append_fields(line, {whole(entrant)});
    parent_.write(line);
    at_work_ = std::move(entrants);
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
    std::vector<std::string> words(next<size_t>(fields));
    for (std::string& word : words) word = fields.text();
    const std::shared_ptr<const core::Op> op = op_at_hand(plugin, name);
    if (!op) throw base::Error(AICF_ERROR, "no plugin defines " + name + " any more");
    const formats::ProblemSpec spec = formats::parse_problem(name, words);
    return known.try_emplace(to_string(spec), op, formats::bind(spec, op->descriptor()), device)
        .first->second;
  }

  RaceResult hold_race(Fields fields) {
    at_work_.clear();
    settings_.manifest_folder = fields.text();
    settings_.cache_folder = fields.text();
    const core::Device& device = core::Device::parse(fields.text());
    const TimerOptions options{.seconds = next<double>(fields), .seed = next<uint64_t>(fields)};
    const auto purpose = static_cast<Purpose>(next<int>(fields));
    const auto workspace_limit = next<uint64_t>(fields);

    std::vector<std::shared_ptr<const core::LoadedVariant>> variants;
    std::map<std::string, core::Problem> problems;
    std::vector<Runner> runners;
    while (!fields.rest().empty()) {
      variants.push_back(read_variant(fields));
      runners.push_back({.variant = variants.back().get(),
                         .problem = &read_problem(fields, device, problems),
                         .entrant = {static_cast<Side>(next<int>(fields)), next<double>(fields),
                                     next<int>(fields) != 0}});
    }
    return race_here(runners, options, workspace_limit, purpose,
                     [this](std::vector<size_t> entrants) { announce(std::move(entrants)); });
  }

  platform::LineToParent parent_;
  platform::LineFromParent from_parent_;
  loader::HostSettings settings_{.log = [this](AicfLogLevel, std::string_view) { send({kAlive}); }};
  std::map<std::string, PluginPointer> plugins_;
  std::vector<size_t> at_work_;
  double announced_ = 0;
};

}  // namespace

std::shared_ptr<RaceChild> new_child() { return std::make_shared<RaceChild>(); }

std::variant<RaceResult, Accident> RaceChild::race(const core::Context& context,
                                                   std::span<const Runner> runners,
                                                   const TimerOptions& options, Purpose purpose) {
  const double patience =
      runners.front().problem->time_limit(context.registry()->manifest().gate_timeout) +
      options.seconds * static_cast<double>(runners.size());
  const platform::ChildCommand command{
      .arguments = {loader::command_path(), "check", "--race-child"},
      .patience = platform::ChildCommand::Seconds(patience),
      .listens = true};
  if (!child_ || child_->end()) child_ = std::make_unique<platform::Child>(command);
  child_->write(order_for(context, runners, options, purpose));

  Accident accident;
  std::optional<RaceResult> result;
  const std::optional<platform::ChildEnd> end =
      platform::listen_to(*child_, command, [&](std::string_view line) {
        Fields fields(line);
        const std::string topic = fields.text();
        if (topic == kAtWork) {
          accident.suspects.clear();
          while (!fields.rest().empty()) accident.suspects.push_back(next<size_t>(fields));
        } else if (topic == kError) {
          const auto status = static_cast<Status>(next<int>(fields));
          throw base::Error(status, fields.text());
        } else if (topic == kLost) {
          accident.what = "brought the GPU's context down: " + fields.text();
        } else if (topic == kResult) {
          result = read_result(fields, runners);
        }
        return !result;
      });
  if (result) return std::move(*result);
  child_ = nullptr;
  if (end->killed_from_outside()) throw base::Error(AICF_ERROR, "the race " + end->describe());
  if (accident.what.empty()) accident.what = end->describe();
  if (end->kind == platform::ChildEnd::Kind::timed_out) {
    accident.what += fmt::format(" within {:.0f} s", patience);
  }
  return accident;
}

void run_race_child() {
  RaceServer child;
  child.serve();
  std::_Exit(EXIT_SUCCESS);  // whatever a plugin has left running
}

}  // namespace aicf::harness
