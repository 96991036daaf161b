#include "disk_cache.hpp"

#include <fstream>
#include <map>
#include <random>

#include "platform.hpp"

namespace aicf::jit {
namespace {

namespace fs = std::filesystem;

// An entry is this line, a checksum's, the kernel's name's, and then the cubin.
constexpr std::string_view kFirstLine = "aicf-jit 1\n";
constexpr const char* kSuffix = ".kernel";

std::string entry_bytes(const std::string& key, const Binary& binary) {
  return cat(kFirstLine, hash_of({key, binary.entry, binary.image}), "\n", binary.entry, "\n",
             binary.image);
}

}  // namespace

DiskCache::DiskCache(Path folder, uint64_t limit_bytes)
    : folder_(limit_bytes == 0 ? Path() : std::move(folder)), limit_bytes_(limit_bytes) {}

std::optional<Binary> DiskCache::find(const std::string& key) const {
  if (folder_.empty() || platform::is_writable_by_everyone(folder_)) return {};
  const Path path = folder_ / (key + kSuffix);
  const std::string bytes = read_file(path, limit_bytes_).value_or("");
  const size_t name = bytes.find('\n', kFirstLine.size()) + 1;
  const size_t image = bytes.find('\n', name) + 1;
  if (name == 0 || image == 0) return {};
  Binary binary{bytes.substr(name, image - name - 1), bytes.substr(image)};
  if (bytes != entry_bytes(key, binary)) return {};
  std::error_code read_only;
  fs::last_write_time(path, fs::file_time_type::clock::now(), read_only);
  return binary;
}

void DiskCache::store(const std::string& key, const Binary& binary) const {
  if (folder_.empty()) return;
  std::error_code error;
  if (fs::create_directories(folder_, error)) {
    fs::permissions(folder_, fs::perms::others_write, fs::perm_options::remove, error);
  }
  if (error) fail(to_utf8(folder_), " cannot be made: ", error.message());
  refuse_if_open_to_all(folder_);

  const Path draft = folder_ / cat(key, ".", std::random_device()(), kSuffix);
  std::ofstream file(draft, std::ios::binary);
  file << entry_bytes(key, binary);
  file.close();
  if (file) fs::rename(draft, folder_ / (key + kSuffix), error);
  if (!file || error) {
    fs::remove(draft, error);
    fail(to_utf8(folder_), " cannot be written to");
  }
  trim();
}

// Drafts count too, so those of a process that died go in their turn.
void DiskCache::trim() const {
  std::multimap<fs::file_time_type, std::pair<Path, uint64_t>> by_age;
  uint64_t total = 0;
  std::error_code gone;
  for (const Path& path : list_folder(folder_)) {
    const uint64_t size = fs::file_size(path, gone);
    if (gone || path.extension() != kSuffix) continue;
    by_age.emplace(fs::last_write_time(path, gone), std::pair(path, size));
    total += size;
  }
  for (const auto& [time, entry] : by_age) {
    if (total <= limit_bytes_) break;
    fs::remove(entry.first, gone);
    total -= entry.second;
  }
}

}  // namespace aicf::jit
