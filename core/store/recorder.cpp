#include "core/store/recorder.hpp"

#include <fmt/core.h>

#include <aicf/base/dtype.hpp>
#include <aicf/base/error.hpp>
#include <algorithm>
#include <array>

#include "core/store/record_file.hpp"
#include "core/store/record_key.hpp"
#include "formats/error.hpp"
#include "formats/output.hpp"
#include "platform/file.hpp"
#include "platform/system.hpp"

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
    return formats::parse_line({&text[tally.text_offset_], tally.text_size_});
  }
};

Recorder::Recorder(const std::string& path, Log log)
    : path_(platform::absolute_path(path)),
      log_(std::move(log)),
      tallies_(static_pointer_cast<Tallies>(platform::memory_shared_with_forks(sizeof(Tallies)))),
      exit_hook_(platform::Hook::Event::kAtExit, [this] { flush(); }) {}

formats::ProblemSpec Recorder::spec_to_record(const Problem& problem) {
  formats::BoundProblem bound = problem.bound();
  for (auto* operands : {&bound.inputs, &bound.outputs}) {
    for (auto& operand : *operands) {
      if (operand && operand->offset * base::dtype_bits(operand->dtype) % 128 == 0)
        operand->offset = 0;
    }
  }
  return formats::unbind(bound, problem.op().descriptor());
}

std::shared_ptr<Recorder::Tally> Recorder::tally_of(const Problem& problem) {
  if (exceeds_rank_limit(problem)) return nullptr;
  const RecordKey key = RecordKey::of(problem);
  Tally* known = key.stand_in_among(tallies_->all(), [](const Tally& one) -> RecordKey {
    const uint64_t hash = one.key_hash_;
    if (hash == 0) return {};  // it is still being written
    return {hash, one.family_hash_, one.bucket_hash_, one.sizes_hash_};
  });
  if (known != nullptr) return {tallies_, known};

  const formats::ProblemSpec spec = spec_to_record(problem);
  Tally* tally = add_tally(to_string(spec));
  if (tally == nullptr) {
    warn_of_limit();
    return nullptr;
  }
  tally->family_hash_ = key.family;
  tally->bucket_hash_ = key.bucket;
  tally->sizes_hash_ = key.sizes;
  tally->key_hash_ = key.problem;
  warn_if_fails([&] {
    require_plain_file(path_);
    note_in_record(path_, spec);
  });
  return {tallies_, tally};
}

Recorder::Tally* Recorder::add_tally(const std::string& text) {
  const size_t index = tallies_->count++;
  const size_t offset = tallies_->text_size.fetch_add(text.size());
  if (index >= kMaxProblems || offset + text.size() > tallies_->text.size()) return nullptr;
  std::ranges::copy(text, &tallies_->text[offset]);
  Tally& tally = tallies_->tallies[index];
  tally.text_offset_ = offset;
  tally.text_size_ = text.size();
  return &tally;
}

void Recorder::write_calls(platform::LockedFile::Mode mode) {
  const std::span<Tally> tallies = tallies_->all();
  if (std::ranges::all_of(tallies, [](const Tally& one) { return one.unwritten_calls_ == 0; }))
    return;
  require_plain_file(path_);
  platform::LockedFile file(path_, mode);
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
  warn_if_fails([&] { write_calls(platform::LockedFile::Mode::kWrite); });
}

void Recorder::flush_if_cheap() noexcept {
  const auto start = Clock::now();
  if (start < next_cheap_flush_.load()) return;
  warn_if_fails([&] { write_calls(platform::LockedFile::Mode::kWriteIfFree); });
  next_cheap_flush_ = start + 10 * (Clock::now() - start);
}

void Recorder::warn_if_fails(const std::function<void()>& action) noexcept {
  std::array<char, 1024> failure{};
  const Status status = base::guarded(failure.data(), failure.size(), action);
  if (status == AICF_OK || warned_of_failure_.exchange(true)) return;
  base::guarded(nullptr, 0,
                [&] { log_.warn(std::string("calls cannot be recorded: ") + failure.data()); });
}

void Recorder::warn_of_limit() {
  if (warned_of_limit_.exchange(true)) return;
  log_.warn(
      fmt::format("{} is full: only the first {} problems are recorded", path_, kMaxProblems));
}

}  // namespace aicf::core
