#include "core/store/verdict_store.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/path.hpp>
#include <chrono>

#include "core/store/line_format.hpp"
#include "loader/file_state.hpp"

namespace aicf::core {
namespace {

/// Escaping leaves no tab inside a field, so this seldom errs, and then only costs a parse.
bool may_be_a_bar(std::string_view line) {
  return line.find("\tfailed\t") != std::string_view::npos &&
         line.find("\tcheck\t") != std::string_view::npos;
}

constexpr Journal::Kind kVerdictJournal{"verdicts-1.tsv", kVerdictTag, 1 << 20, may_be_a_bar};
constexpr Journal::Kind kVerificationJournal{"verified-1.tsv", kVerificationTag, 4 << 20};

constexpr std::string_view kNoteTag = "aicf-file-1";
/// A younger file could be written again within the same tick of the file system's clock.
constexpr std::chrono::seconds kSettled(3);

}  // namespace

VerdictStore::VerdictStore(const std::string& folder, const std::vector<std::string>& shipped_files,
                           Log log)
    : verdicts_(kVerdictJournal, folder),
      verifications_(kVerificationJournal, folder),
      log_(std::move(log)) {
  reread(shipped_files);
}

void VerdictStore::reread(const std::vector<std::string>& shipped_files) {
  verdicts_.ship(shipped_files);
  verifications_.ship(shipped_files);
}

uint64_t VerdictStore::refresh() {
  verdicts_.refresh();
  index_failures();
  const std::scoped_lock lock(mutex_);
  return failures_digest_;
}

uint64_t VerdictStore::hash_of(const std::string& file) {
  const uint64_t mark = loader::change_mark(file);
  for (const std::string& line : verdicts_.lines_under(mark)) {
    std::optional<Fields> note = unseal_line(kNoteTag, line);
    if (note && note->hash() == mark && note->text() == file) return note->hash();
  }
  const auto long_ago = std::filesystem::file_time_type::clock::now() - kSettled;
  const uint64_t hash = loader::hash_file(file);
  std::error_code error;
  if (last_write_time(base::to_path(file), error) < long_ago && !error &&
      loader::change_mark(file) == mark) {
    std::string fields;
    append_fields(fields, {hash_text(mark), file, hash_text(hash)});
    base::guarded(nullptr, 0, [&] { verdicts_.add(seal_line(kNoteTag, fields) + "\n"); });
  }
  return hash;
}

std::vector<GateVerdict> VerdictStore::about(uint64_t content_hash) {
  std::vector<GateVerdict> verdicts;
  for (const std::string& line : verdicts_.lines_under(content_hash)) {
    std::optional<GateVerdict> verdict = parse_verdict(line);
    if (verdict && verdict->is_lasting()) verdicts.push_back(std::move(*verdict));
  }
  std::ranges::reverse(verdicts);
  return verdicts;
}

void VerdictStore::index_failures() {
  const uint64_t version = verdicts_.version();
  if (failures_version_ >= version) return;
  std::map<std::string, std::vector<GateVerdict>> failures;
  uint64_t digest = 0;
  for (const std::string& line : verdicts_.lines_where(may_be_a_bar)) {
    const std::optional<GateVerdict> verdict = parse_verdict(line);
    if (!verdict || !verdict->is_bar()) continue;
    failures[verdict->name].push_back(*verdict);
    digest += loader::hash_bytes(line);
  }
  const std::scoped_lock lock(mutex_);
  if (failures_version_ >= version) return;
  failures_.swap(failures);
  failures_digest_ = digest;
  failures_version_ = version;
}

std::vector<GateVerdict> VerdictStore::failures_of(const std::string& variant_id) {
  index_failures();
  const std::scoped_lock lock(mutex_);
  const auto found = failures_.find(variant_id);
  return found != failures_.end() ? found->second : std::vector<GateVerdict>();
}

void VerdictStore::remember(std::span<const GateVerdict> verdicts) {
  std::string lines;
  for (const GateVerdict& verdict : verdicts) {
    if (verdict.is_lasting()) lines += to_line(verdict) + "\n";
  }
  if (!lines.empty()) add(verdicts_, lines);
}

std::vector<Verification> VerdictStore::verifications_in(uint64_t family) {
  std::vector<Verification> verifications;
  for (const std::string& line : verifications_.lines_under(family)) {
    if (const auto verification = parse_verification(line)) verifications.push_back(*verification);
  }
  return verifications;
}

void VerdictStore::remember(const Verification& verification) {
  add(verifications_, to_line(verification) + "\n");
}

void VerdictStore::add(Journal& journal, const std::string& lines) {
  try {
    journal.add(lines);
  } catch (const base::Error& error) {
    if (has_warned_.exchange(true)) return;
    log_.warn(std::string("the gate's verdicts cannot be saved: ") + error.what());
  }
}

std::string VerdictStore::export_text() {
  return verdicts_.export_text() + verifications_.export_text();
}

void VerdictStore::import_text(std::string_view text) {
  verdicts_.import_text(text);
  verifications_.import_text(text);
}

void VerdictStore::clear() {
  verifications_.clear();
  verdicts_.clear();
}

}  // namespace aicf::core
