#include "core/dispatch/recorder.hpp"

#include <fmt/core.h>
#include <xxhash.h>

#include <aicf/sdk/call.hpp>
#include <aicf/sdk/dtype.hpp>
#include <algorithm>
#include <array>

#include "core/dispatch/record_file.hpp"
#include "core/platform/system.hpp"
#include "core/tuning/entry.hpp"
#include "formats/error.hpp"
#include "formats/file.hpp"
#include "formats/output.hpp"

namespace aicf::core {
namespace {

/// A workload file that held such a problem could not be read back.
bool exceeds_rank_limit(const Problem& problem) {
  for (size_t slot = 0; slot < problem.op().operand_count(); ++slot) {
    const auto& spec = problem.operand(slot);
    if (spec && spec->shape.size() > formats::kMaxRank) return true;
  }
  return false;
}

/// Renaming a new record over the file that standard output leads to would lose that output.
void require_plain_file(const std::string& path) {
  if (formats::descriptor_behind(path)) formats::reject("{} is an open stream, not a file", path);
}

}  // namespace

/// It starts as zeros, and has no lock, since a process may be killed while it holds one. Two that
/// meet a problem at once may each add a tally of it, and the file then gets their sum.
struct Recorder::Tallies {
  std::atomic<size_t> count;
  std::atomic<size_t> text_size;
  std::array<Tally, kMaxProblems> tallies;  // in the order of their first calls
  std::array<char, 512 * kMaxProblems> text;

  std::span<Tally> all() { return std::span(tallies).first(std::min(count.load(), kMaxProblems)); }

  [[nodiscard]] formats::ProblemSpec problem_of(const Tally& tally) const {
    const std::string_view line(&text[tally.text_offset_], tally.text_size_);
    const std::string_view op = line.substr(0, line.find(' '));
    return formats::parse_sample(std::string(op), line.substr(op.size()));
  }
};

Recorder::Recorder(const std::string& path, Log log)
    : path_(formats::absolute_path(path)),
      log_(std::move(log)),
      tallies_(static_pointer_cast<Tallies>(system::memory_shared_with_forks(sizeof(Tallies)))),
      exit_hook_(process::Hook::Event::kAtExit, [this] { flush(); }) {}

formats::ProblemSpec Recorder::spec_to_record(const Problem& problem) {
  formats::BoundProblem bound = problem.bound();
  for (auto* operands : {&bound.inputs, &bound.outputs}) {
    for (auto& operand : *operands) {
      if (operand && operand->offset * sdk::dtype_bits(operand->dtype) % 128 == 0)
        operand->offset = 0;
    }
  }
  return formats::unbind(bound, problem.op().descriptor());
}

std::shared_ptr<Recorder::Tally> Recorder::tally_of(const Problem& problem) {
  if (exceeds_rank_limit(problem)) return nullptr;
  const std::string key = fully_aligned(problem.key());
  const uint64_t hash = XXH3_64bits(key.data(), key.size());
  for (Tally& known : tallies_->all()) {
    if (known.key_hash_ == hash) return {tallies_, &known};
  }
  const formats::ProblemSpec spec = spec_to_record(problem);
  Tally* tally = add_tally(hash, to_string(spec));
  if (tally == nullptr) {
    warn_of_limit();
    return nullptr;
  }
  warn_if_fails([&] {
    require_plain_file(path_);
    note_in_record(path_, spec);
  });
  return {tallies_, tally};
}

Recorder::Tally* Recorder::add_tally(uint64_t key_hash, const std::string& text) {
  const size_t index = tallies_->count++;
  const size_t offset = tallies_->text_size.fetch_add(text.size());
  if (index >= kMaxProblems || offset + text.size() > tallies_->text.size()) return nullptr;
  std::ranges::copy(text, &tallies_->text[offset]);
  Tally& tally = tallies_->tallies[index];
  tally.text_offset_ = offset;
  tally.text_size_ = text.size();
  tally.key_hash_ = key_hash;
  return &tally;
}

void Recorder::write_calls(LockedFile::Mode mode) {
  const std::span<Tally> tallies = tallies_->all();
  if (std::ranges::all_of(tallies, [](const Tally& one) { return one.unwritten_calls_ == 0; }))
    return;
  require_plain_file(path_);
  LockedFile file(path_, mode);
  if (!file.exists()) return;
  std::vector<formats::WorkloadCase> calls;
  for (Tally& tally : tallies) {
    if (tally.key_hash_ == 0) continue;
    const int64_t count = tally.unwritten_calls_.exchange(0);
    if (count != 0) calls.push_back({.problem = tallies_->problem_of(tally), .count = count});
  }
  if (!add_to_record(file, path_, calls, kMaxProblems)) warn_of_limit();
}

void Recorder::flush() noexcept {
  warn_if_fails([&] { write_calls(LockedFile::Mode::kWrite); });
}

void Recorder::flush_if_cheap() noexcept {
  const auto start = Clock::now();
  if (start < next_cheap_flush_.load()) return;
  warn_if_fails([&] { write_calls(LockedFile::Mode::kWriteIfFree); });
  next_cheap_flush_ = start + 10 * (Clock::now() - start);
}

void Recorder::warn_if_fails(const std::function<void()>& action) noexcept {
  std::array<char, 1024> failure{};
  const Status status = sdk::guarded(failure.data(), failure.size(), action);
  if (status == AICF_OK || warned_of_failure_.exchange(true)) return;
  sdk::guarded(nullptr, 0,
               [&] { log_.warn(std::string("calls cannot be recorded: ") + failure.data()); });
}

void Recorder::warn_of_limit() {
  if (warned_of_limit_.exchange(true)) return;
  log_.warn(
      fmt::format("{} is full: only the first {} problems are recorded", path_, kMaxProblems));
}

}  // namespace aicf::core
