#include "loader/change_watch.hpp"

#include <aicf/base/path.hpp>
#include <utility>

#include "loader/file_state.hpp"
#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

constexpr int kMaxRestlessPolls = 20;

}  // namespace

bool ChangeWatch::poll(std::span<const std::string> paths) {
  std::map<std::string, State> now;
  for (const std::string& path : paths) {
    std::error_code error;
    if (!std::filesystem::is_directory(base::to_path(path), error)) {
      now[path] = state_of(path);
      continue;
    }
    now[path] = {.mark = 1};  // a folder's own time moves with files that do not count
    for (const std::string& entry : entries_of(path)) now[entry] = state_of(entry);
  }
  const bool at_rest = now == last_;
  last_ = std::move(now);
  if (!at_rest && ++restless_polls_ < kMaxRestlessPolls) return false;
  if (std::exchange(restless_polls_, 0) == 0) return false;
  // A writer who has changed nothing also holds a reload up, and must be seen to leave.
  for (auto& [path, state] : last_) state.open_for_writing |= platform::is_open_for_writing(path);
  return true;
}

// Closing a file leaves no mark, but makes a library that was refused fit to load. Asking for
// writers can get in a new one's way, so it is not done for a file that has just changed.
ChangeWatch::State ChangeWatch::state_of(const std::string& path) const {
  const auto last = last_.find(path);
  const bool had_writer = last != last_.end() && last->second.open_for_writing;
  return {change_mark(path), had_writer && platform::is_open_for_writing(path)};
}

}  // namespace aicf::loader
