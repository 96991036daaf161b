#include "core/api/manifest_file.hpp"

#include <algorithm>
#include <chrono>
#include <set>
#include <thread>
#include <utility>

#include "formats/error.hpp"
#include "formats/text.hpp"
#include "loader/file_state.hpp"
#include "loader/locations.hpp"
#include "platform/file.hpp"
#include "platform/process.hpp"

namespace aicf::core {
namespace {

/// How long a manifest that may be cut short must stay as it is.
constexpr std::chrono::seconds kRestOfShortManifest{2};
constexpr std::chrono::milliseconds kRestStep{20};

/// What each line starts with: a key, a table's name or an element of an array.
std::multiset<std::string_view> line_starts(std::string_view text) {
  std::multiset<std::string_view> starts;
  for (const std::string_view line : base::split(text, '\n')) {
    const std::string_view start = base::trim(line.substr(0, line.find_first_of("=#\r")));
    if (!start.empty()) starts.insert(start);
  }
  return starts;
}

}  // namespace

ManifestFile::ManifestFile(std::string given, bool is_watched)
    : given_(std::move(given)),
      path_(given_.empty() ? loader::default_manifest_path() : platform::absolute_path(given_)),
      generation_(platform::generation()) {
  if (is_watched) writers_.emplace(path_);
}

loader::Manifest ManifestFile::read() {
  const std::string& file = given_.empty() ? path_ : given_;
  return take(text_of(file), file);
}

loader::Manifest ManifestFile::read_again() {
  const uint64_t mark = loader::change_mark(path_);
  std::string text = text_of(path_);
  require_at_rest(mark);
  return take(std::move(text), path_);
}

loader::Manifest ManifestFile::read_when_whole(const std::function<bool()>& cancelled) {
  const uint64_t mark = loader::change_mark(path_);
  std::string text = text_of(path_);
  require_at_rest(mark);
  if (base::trim(text).empty() && !line_starts(last_text_).empty()) {
    formats::reject(
        "{}: it is empty, as when its writer has failed; if that is meant, write "
        "'version = 1' in it",
        path_);
  }
  if (!std::ranges::includes(line_starts(text), line_starts(last_text_))) {
    const auto deadline = std::chrono::steady_clock::now() + kRestOfShortManifest;
    while (std::chrono::steady_clock::now() < deadline && loader::change_mark(path_) == mark) {
      if (cancelled()) formats::reject("the context is ending");
      std::this_thread::sleep_for(kRestStep);
    }
    require_at_rest(mark);
  }
  return take(std::move(text), path_);
}

// The install's own may have been removed.
std::string ManifestFile::text_of(const std::string& file) const {
  if (given_.empty() && loader::change_mark(file) == 0) return {};
  return platform::read_file(file, loader::kMaxManifestBytes);
}

loader::Manifest ManifestFile::take(std::string text, const std::string& file) {
  loader::Manifest manifest =
      given_.empty() && text.empty() ? loader::Manifest{} : loader::parse_manifest(text, file);
  last_text_ = std::move(text);
  return manifest;
}

void ManifestFile::require_at_rest(uint64_t mark) {
  if (writers_ && std::exchange(generation_, platform::generation()) != platform::generation()) {
    writers_.emplace(path_);
  }
  if ((writers_ && writers_->has_writer()) || platform::is_open_for_writing(path_) ||
      loader::change_mark(path_) != mark) {
    formats::reject("{}: it is still being written", path_);
  }
}

}  // namespace aicf::core
