#include "platform/locked_file.hpp"

#include <aicf/base/error.hpp>
#include <chrono>
#include <thread>

#include <aicf/base/path.hpp>

namespace aicf::platform {

using namespace std::chrono_literals;

LockedFile::LockedFile(std::string path, Mode mode) : path_(std::move(path)) {
  if (mode != Mode::kRead) {
    std::error_code ignored;  // `open` reports what matters
    std::filesystem::create_directories(base::to_path(path_).parent_path(), ignored);
  }
  const auto deadline = std::chrono::steady_clock::now() + (mode == Mode::kRead ? 1s : 20s);
  while (true) {
    open(mode);
    if (!exists() || try_lock(mode)) return;
    const bool late = std::chrono::steady_clock::now() > deadline;
    if (late && mode == Mode::kRead) return;  // at worst, the reader sees a line half written
    close();
    if (mode == Mode::kWriteIfFree || mode == Mode::kAppend) return;
    if (late) throw base::Error(AICF_ERROR, path_ + ": another process keeps it locked");
    std::this_thread::sleep_for(1ms);
  }
}

std::string LockedFile::read(uint64_t offset, uint64_t most_bytes) const {
  std::string text(std::min(std::max(size(), offset) - offset, most_bytes), '\0');
  for (size_t done = 0; done < text.size();) {
    const size_t count = read_some(offset + done, std::span(text).subspan(done));
    if (count == 0) text.resize(done);
    done += count;
  }
  return text;
}

void LockedFile::write(uint64_t offset, std::string_view text) {
  for (size_t done = 0; done < text.size();) done += write_some(offset + done, text.substr(done));
}

void LockedFile::append(std::string_view text) {
  const uint64_t start = size();
  try {
    write(start, text);
  } catch (const base::Error&) {
    truncate(start);
    throw;
  }
}

void LockedFile::fail(int error) const {
  throw base::Error(AICF_ERROR, path_ + ": " + std::system_category().message(error));
}

}  // namespace aicf::platform
