#include "files.hpp"

#include <xxhash.h>

#include <fstream>

#include "platform.hpp"

namespace aicf::jit {

namespace fs = std::filesystem;

bool is_file(const Path& path) {
  std::error_code error;
  return fs::is_regular_file(path, error);
}

std::vector<Path> list_folder(const Path& folder) {
  std::vector<Path> paths;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    paths.push_back(entry->path());
  }
  std::ranges::sort(paths);
  return paths;
}

std::optional<std::string> read_file(const Path& path, uint64_t limit) {
  std::error_code error;
  const uint64_t size = fs::file_size(path, error);
  if (error) return {};
  std::string bytes(std::min(size, limit), '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file.read(bytes.data(), static_cast<std::streamsize>(bytes.size()))) return {};
  return bytes;
}

void refuse_if_open_to_all(const Path& path) {
  if (platform::is_writable_by_everyone(path)) {
    reject(to_utf8(path), " is writable by everyone; run chmod o-w on it");
  }
}

std::string read_code(const Path& path) {
  if (!is_file(path)) reject("there is no file ", to_utf8(path));
  refuse_if_open_to_all(path);
  std::optional<std::string> bytes = read_file(path);
  if (!bytes) reject(to_utf8(path), " cannot be read");
  return std::move(*bytes);
}

std::string hash_of(std::initializer_list<std::string_view> parts) {
  std::vector<XXH128_hash_t> hashes;
  for (const std::string_view part : parts)
    hashes.push_back(XXH3_128bits(part.data(), part.size()));
  const XXH128_hash_t hash = XXH3_128bits(hashes.data(), hashes.size() * sizeof(XXH128_hash_t));
  std::string text;
  for (const uint64_t half : {hash.high64, hash.low64}) {
    for (int shift = 60; shift >= 0; shift -= 4) text += "0123456789abcdef"[half >> shift & 15];
  }
  return text;
}

}  // namespace aicf::jit
