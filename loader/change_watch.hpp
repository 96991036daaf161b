// Notices when files have changed and come to rest.
#pragma once

#include <chrono>
#include <cstdint>
#include <map>
#include <span>
#include <string>

namespace aicf::loader {

/// It polls, which also sees network folders, mounts and links that are pointed elsewhere.
class ChangeWatch {
 public:
  static constexpr std::chrono::milliseconds kInterval{100};

  /// Whether these files, or those directly in these folders, differ from when it last said so, and
  /// are just as they were at the last poll. One that never rests holds the answer up for two
  /// seconds at most. A path that it has not seen before has changed.
  [[nodiscard]] bool poll(std::span<const std::string> paths);

 private:
  struct State {
    uint64_t mark = 0;
    bool open_for_writing = false;

    bool operator==(const State&) const = default;
  };

  [[nodiscard]] State state_of(const std::string& path) const;

  std::map<std::string, State> last_;
  int restless_polls_ = 0;  // since it last said so
};

}  // namespace aicf::loader
