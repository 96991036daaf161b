#include "core/dispatch/recorder.hpp"

#include <fmt/core.h>

#include <aicf/sdk/call.hpp>
#include <array>

#include "core/platform/locked_file.hpp"
#include "formats/error.hpp"
#include "formats/file.hpp"

namespace aicf::core {
namespace {

constexpr std::string_view kHeader = "# Recorded by aicf, which adds to this file.\n";

/// Writing the file again would lose its comments and layout, so it must hold none of a person's.
void require_own_record(std::string_view text, const std::string& path) {
  if (text.empty()) return;
  if (!text.starts_with(kHeader)) {
    formats::reject("{} was not written by recording, so it is left as it is", path);
  }
  if (text.find('#', kHeader.size()) != std::string_view::npos) {
    formats::reject("{} has been given comments, so it is left as it is", path);
  }
}

/// A workload file that held such a problem could not be read back.
bool exceeds_rank_limit(const Problem& problem) {
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const auto& spec = problem.operand(slot);
    if (spec && spec->shape.size() > formats::kMaxRank) return true;
  }
  return false;
}

}  // namespace

Recorder::Recorder(const std::string& path, Log log)
    : path_(formats::absolute_path(path)),
      log_(std::move(log)),
      fork_hook_(process::Hook::Event::kInForkedChild,
                 [this] {  // the parent writes the calls made so far
                   for (const auto& tally : tallies_) tally->unwritten_calls_ = 0;
                 }),
      exit_hook_(process::Hook::Event::kAtExit, [this] { flush(); }) {}

std::shared_ptr<Recorder::Tally> Recorder::tally_of(const Problem& problem) {
  if (exceeds_rank_limit(problem)) return nullptr;
  std::string key = problem.key();
  auto tally = std::make_shared<Tally>(problem.spec());
  {
    const std::scoped_lock lock(mutex_);
    if (const auto found = tally_by_key_.find(key); found != tally_by_key_.end()) {
      return tallies_[found->second];
    }
    if (tallies_.size() < kMaxProblems) {
      tallies_.push_back(tally);
      tally_by_key_.emplace(std::move(key), tallies_.size() - 1);
      return tally;
    }
  }
  warn_of_limit();
  return nullptr;
}

std::vector<formats::WorkloadCase> Recorder::take_unwritten() {
  std::vector<formats::WorkloadCase> cases;
  const std::scoped_lock lock(mutex_);
  for (const auto& tally : tallies_) {
    const int64_t calls = tally->unwritten_calls_.exchange(0);
    if (calls != 0) cases.push_back({.problem = tally->problem_, .count = calls});
  }
  return cases;
}

void Recorder::merge_into_file(const std::vector<formats::WorkloadCase>& cases) {
  LockedFile file(path_, LockedFile::Mode::kWrite);
  const std::string text = file.read();
  require_own_record(text, path_);
  std::vector<formats::WorkloadCase> merged = formats::parse_workload(text, path_);
  const size_t room = std::max(merged.size(), kMaxProblems);
  formats::merge_workload(merged, cases);
  if (merged.size() > room) {
    merged.resize(room);
    warn_of_limit();
  }
  file.replace(std::string(kHeader) + formats::format_workload(merged));
}

void Recorder::flush() noexcept {
  std::array<char, 1024> failure{};
  const auto start = Clock::now();
  const Status status = sdk::guarded(failure.data(), failure.size(), [&] {
    const std::vector<formats::WorkloadCase> cases = take_unwritten();
    if (!cases.empty()) merge_into_file(cases);
  });
  next_cheap_flush_ = start + 10 * (Clock::now() - start);
  if (status == AICF_OK || warned_of_failure_.exchange(true)) return;
  sdk::guarded(nullptr, 0,
               [&] { log_.warn(std::string("calls cannot be recorded: ") + failure.data()); });
}

void Recorder::flush_if_cheap() noexcept {
  if (Clock::now() >= next_cheap_flush_.load()) flush();
}

void Recorder::warn_of_limit() {
  if (warned_of_limit_.exchange(true)) return;
  log_.warn(
      fmt::format("{} is full: only the first {} problems are recorded", path_, kMaxProblems));
}

}  // namespace aicf::core
