// A context's manifest on disk. Cut short at a line's end a manifest is still valid, and the empty
// one drops every plugin, so one that is being written must not be taken for the whole.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "loader/manifest.hpp"
#include "platform/environment.hpp"

namespace aicf::core {

/// Each way to read it throws INVALID_ARGUMENT. One thread at a time may read.
class ManifestFile {
 public:
  /// `given` is empty for the install's own.
  ManifestFile(std::string given, bool is_watched);

  /// Absolute.
  [[nodiscard]] const std::string& path() const { return path_; }

  [[nodiscard]] loader::Manifest read();
  /// Refuses one that is known to be being written.
  [[nodiscard]] loader::Manifest read_again();
  /// For the watcher, whom nobody has told that the writing is done. It also refuses one that has
  /// been emptied, and waits to see that one which says less than before stays as it is.
  [[nodiscard]] loader::Manifest read_when_whole(const std::function<bool()>& cancelled);

 private:
  [[nodiscard]] std::string text_of(const std::string& file) const;
  [[nodiscard]] loader::Manifest take(std::string text, const std::string& file);
  void require_at_rest(uint64_t mark);

  std::string given_;
  std::string path_;
  std::string last_text_;
  std::optional<platform::WriterWatch> writers_;
  uint32_t generation_;  // a forked child must not take its parent's events
};

}  // namespace aicf::core
