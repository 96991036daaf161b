#include <fmt/core.h>

#include "cli/commands.hpp"
#include "cli/json.hpp"
#include "cli/session.hpp"
#include "formats/output.hpp"
#include "harness/race/report.hpp"

namespace aicf::cli {
namespace {

/// Whether dispatch may use an entry's winner: "current", or else why not.
std::string state_of(const core::TuningEntry& entry, const core::Context& context) {
  const core::Timing* timing = entry.find(entry.winner);
  if (timing == nullptr) return "no winner";
  const auto registry = context.registry();
  const core::LoadedVariant* variant = registry->find_variant(entry.winner);
  if (variant == nullptr) return "not loaded";
  if (!timing->is_current(*variant)) return "stale";
  if (!bar_on(*variant, context).empty()) return "barred";
  return variant->settings().enabled ? "current" : "disabled";
}

Json to_json(const core::TuningEntry& entry, std::string_view source, const std::string& state) {
  Json candidates = Json::array();
  for (const core::Timing& timing : entry.timings) {
    candidates.push_back({{"id", timing.id},
                          {"content_hash", fmt::format("{:016x}", timing.content_hash)},
                          {"fingerprint", timing.fingerprint},
                          {"time_us", timing.time_us > 0 ? Json(timing.time_us) : Json()},
                          {"wrong", timing.wrong},
                          {"reason", or_null(timing.note)}});
  }
  return {{"problem", entry.problem},
          {"device", entry.device},
          {"driver_version", or_null(entry.driver_version)},
          {"source", source},
          {"variant", or_null(entry.winner)},
          {"state", state},
          {"candidates", std::move(candidates)}};
}

class ShowCommand : public Command {
 public:
  Usage usage() override {
    return {"cache show",
            "List the tuned problems and their winners",
            {},
            "The local cache is in AICF_CACHE_DIR, or else in the user's cache folder.\n"
            "Shipped entries come from the files that the manifest names."};
  }

  Status run(const CommonOptions& common) override {
    const core::Context context(context_options(common));
    Json entries = Json::array();
    Table table("llrlll");
    table.add({"problem", "winner", "time", "state", "source", "device"});
    for (const auto source : {core::TuningSource::kLocal, core::TuningSource::kShipped}) {
      const std::string name = source == core::TuningSource::kLocal ? "local" : "shipped";
      for (const core::TuningEntry& entry : context.tuning().entries(source)) {
        const std::string state = state_of(entry, context);
        const core::Timing* winner = entry.find(entry.winner);
        entries.push_back(common.json ? to_json(entry, name, state) : Json());
        table.add({entry.problem, entry.winner,
                   winner != nullptr ? harness::format_seconds(winner->time_us * 1e-6) : "", state,
                   name, entry.device});
      }
    }
    const std::string& path = context.tuning().path();
    if (common.json) {
      print_json({{"path", or_null(path)}, {"entries", std::move(entries)}});
      return AICF_OK;
    }
    if (!entries.empty()) table.print();
    print_line(counted(entries.size(), "tuned problem") +
               (path.empty() ? "" : "; the local cache is " + path));
    return AICF_OK;
  }
};

/// A command that changes the cache or copies it, and says how many entries that took.
class TransferCommand : public Command {
 public:
  using Action = size_t (*)(core::TuningCache& cache, const std::string& file);

  /// An empty `file_help` makes a command that takes no file.
  TransferCommand(Usage usage, const std::string& file_help, std::string past_tense, Action action)
      : usage_(std::move(usage)), past_tense_(std::move(past_tense)), action_(action) {
    if (!file_help.empty()) usage_.options.push_back({"file", &file_, "FILE", file_help, true});
  }

  Usage usage() override { return usage_; }

  Status run(const CommonOptions& common) override {
    core::ContextOptions options = context_options(common);
    // Clearing is the cure for a verdict that keeps a plugin out, so it must need none.
    if (usage_.options.empty())
      options = {.parsed_manifest = {{.discover = false, .bundled = false}}};
    const core::Context context(options);
    const size_t count = action_(context.tuning(), file_);
    if (formats::descriptor_behind(file_) == fileno(stdout)) return AICF_OK;  // that is the result
    common.json ? print_json({{past_tense_, count}})
                : print_line(past_tense_ + " " + counted(count, "tuned problem"));
    return AICF_OK;
  }

 private:
  Usage usage_;
  std::string past_tense_;
  Action action_;
  std::string file_;
};

}  // namespace

std::unique_ptr<Command> make_cache_show_command() { return std::make_unique<ShowCommand>(); }

std::unique_ptr<Command> make_cache_export_command() {
  return std::make_unique<TransferCommand>(
      Usage{"cache export",
            "Write all tuned problems and gate verdicts to one file to ship",
            {},
            "Example:\n  aicf cache export model.aicf-tune\n\n"
            "A manifest then names the file, read-only:\n  tuning_caches = [\"model.aicf-tune\"]"},
      "The file to write", "exported",
      [](core::TuningCache& cache, const std::string& file) { return cache.export_to(file); });
}

std::unique_ptr<Command> make_cache_import_command() {
  return std::make_unique<TransferCommand>(
      Usage{"cache import",
            "Add an exported file's entries to the local cache",
            {},
            "Example:\n  aicf cache import model.aicf-tune"},
      "The file to read", "imported",
      [](core::TuningCache& cache, const std::string& file) { return cache.import_from(file); });
}

std::unique_ptr<Command> make_cache_clear_command() {
  return std::make_unique<TransferCommand>(
      Usage{"cache clear",
            "Forget the local entries and gate verdicts",
            {},
            "Shipped files are left as they are."},
      "", "cleared", [](core::TuningCache& cache, const std::string&) { return cache.clear(); });
}

}  // namespace aicf::cli
