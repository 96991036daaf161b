#include "loader/file_state.hpp"

#include <xxhash.h>

#include <aicf/base/path.hpp>
#include <algorithm>
#include <fstream>

#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;

/// A larger file beside a plugin's sources is data, such as weights, and its mark stands for it.
constexpr uint64_t kMaxHashedBytes = uint64_t{16} << 20;

uint64_t hash_if_file(const std::string& path) {
  std::error_code error;
  if (!fs::is_regular_file(to_path(path), error)) return 0;
  return FileStamp::of(path).size <= kMaxHashedBytes ? hash_file(path) : change_mark(path);
}

}  // namespace

FileStamp FileStamp::of(const std::string& path) {
  const int64_t modified = platform::time_of_writing(path);
  if (modified == 0) return {};
  std::error_code error;
  return {fs::file_size(to_path(path), error), modified};
}

uint64_t change_mark(const std::string& path) {
  const FileStamp stamp = FileStamp::of(path);
  if (stamp == FileStamp{}) return 0;
  return XXH3_64bits_withSeed(&stamp, sizeof stamp, platform::metadata_mark(path));
}

uint64_t hash_bytes(std::string_view bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

uint64_t hash_file(const std::string& path) {
  std::ifstream in(to_path(path), std::ios::binary);
  std::vector<char> chunk(size_t{1} << 16);
  XXH3_state_t state{};
  XXH3_64bits_reset(&state);
  while (in.read(chunk.data(), std::ssize(chunk)).gcount() > 0) {
    XXH3_64bits_update(&state, chunk.data(), in.gcount());
  }
  return XXH3_64bits_digest(&state);
}

std::vector<std::string> entries_of(const std::string& folder) {
  std::vector<std::string> paths;
  std::error_code error;
  for (fs::directory_iterator entry(to_path(folder), error), end; !error && entry != end;
       entry.increment(error)) {
    if (!to_utf8(entry->path().filename()).starts_with('.')) {
      paths.push_back(to_utf8(entry->path()));
    }
  }
  std::ranges::sort(paths);
  return paths;
}

uint64_t hash_contents(const std::string& path) {
  std::error_code error;
  if (!fs::is_directory(to_path(path), error)) return hash_if_file(path);
  std::string listing;
  for (const std::string& entry : entries_of(path)) {
    listing +=
        to_utf8(to_path(entry).filename()) + '\0' + std::to_string(hash_if_file(entry)) + '\0';
  }
  return hash_bytes(listing);
}

}  // namespace aicf::loader
