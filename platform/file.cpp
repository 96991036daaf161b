#include "platform/file.hpp"

#include <fmt/core.h>

#include <aicf/base/path.hpp>
#include <aicf/base/text.hpp>
#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <random>

#include "platform/links.hpp"

namespace aicf::platform {
namespace {

namespace fs = std::filesystem;

std::string last_error() {
  return errno == 0 ? "input/output error" : std::generic_category().message(errno);
}

/// The system would read a path only as far as a zero byte, and so reach another file.
fs::path checked_path(std::string_view path) {
  if (path.empty()) base::reject("a file name is empty");
  if (path.find('\0') != std::string_view::npos)
    base::reject(base::quote(path), " holds a zero byte");
  return base::to_path(path);
}

std::ifstream open_for_reading(const std::string& path, bool must_be_regular) {
  std::error_code error;
  const fs::file_status status = fs::status(checked_path(path), error);
  if (error) base::reject("cannot read ", path, ": ", error.message());
  if (fs::is_directory(status)) base::reject("cannot read ", path, ": it is a folder, not a file");
  if (must_be_regular && !fs::is_regular_file(status)) {
    base::reject("cannot read ", path, ": it is not a regular file");
  }
  errno = 0;
  std::ifstream in(base::to_path(path), std::ios::binary);
  if (!in) base::reject("cannot read ", path, ": ", last_error());
  return in;
}

/// A name beside `target` that no other writer picks. Whatever has it at the end is removed.
struct TemporaryFile {
  explicit TemporaryFile(const fs::path& target) {
    std::random_device random;
    path = target.parent_path() / fmt::format(".aicf-{:08x}{:08x}.tmp", random(), random());
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() {
    std::error_code ignored;
    fs::remove(path, ignored);
  }

  fs::path path;
};

[[noreturn]] void fail_to_write(const std::string& path, const std::string& cause) {
  throw base::Error(AICF_ERROR, fmt::format("cannot write {}: {}", path, cause));
}

void write_directly(const fs::path& file, const std::string& shown_path,
                    const std::function<void(std::ostream&)>& write) {
  errno = 0;
  std::ofstream out(file, std::ios::binary);
  if (!out) base::reject("cannot write ", shown_path, ": ", last_error());
  write(out);
  out.close();
  if (!out) fail_to_write(shown_path, last_error());
}

fs::path expand_home(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return checked_path(path);
#ifdef _WIN32
  const wchar_t* home = _wgetenv(L"USERPROFILE");
#else
  const char* home = std::getenv("HOME");
#endif
  if (home != nullptr && *home != '\0')
    return checked_path(base::to_utf8(home).append(path.substr(1)));
  base::reject(base::quote(path), " starts at the home folder, but HOME is not set");
}

}  // namespace

std::ifstream open_file(const std::string& path) { return open_for_reading(path, true); }

std::string read_file(const std::string& path, uint64_t max_bytes) {
  constexpr size_t kChunk = 64 << 10;
  std::ifstream in = open_for_reading(path, false);
  std::error_code error;
  const uint64_t size = fs::file_size(base::to_path(path), error);  // a pipe has none
  bool too_large = !error && size > max_bytes;
  std::string content;
  while (in && !too_large) {
    const size_t start = content.size();
    content.resize(start + kChunk);
    in.read(&content[start], kChunk);
    content.resize(start + in.gcount());
    too_large = content.size() > max_bytes;
  }
  if (too_large)
    base::reject("cannot read ", path, ": it is larger than the limit of ", max_bytes, " bytes");
  if (in.bad()) base::reject("cannot read ", path, ": ", last_error());
  return content;
}

void require_writable(const std::string& path) {
  std::error_code error;
  const fs::file_status old = fs::status(checked_path(path), error);
  if (fs::is_directory(old)) base::reject("cannot write ", path, ": it is a folder, not a file");
  if (fs::is_block_file(old)) base::reject("cannot write ", path, ": it is a disk, not a file");
  if (fs::is_other(old)) return;
  if (!fs::status_known(old)) base::reject("cannot write ", path, ": ", error.message());
  if (fs::exists(old) && (old.permissions() & fs::perms::owner_write) == fs::perms::none) {
    base::reject("cannot write ", path, ": it is read-only");
  }
  if (!fs::is_directory(fs::absolute(links_from(base::to_path(path)).back()).parent_path(),
                        error)) {
    base::reject("cannot write ", path, ": ",
                 std::generic_category().message(error ? ENOENT : ENOTDIR));
  }
}

void write_file(const std::string& path, const std::function<void(std::ostream&)>& write) {
  require_writable(path);
  std::error_code error;
  const fs::file_status old = fs::status(base::to_path(path), error);
  if (fs::is_other(old)) return write_directly(base::to_path(path), path, write);

  const fs::path target = links_from(base::to_path(path)).back();
  const TemporaryFile temporary(target);
  write_directly(temporary.path, path, [&](std::ostream& out) {
    if (fs::exists(old)) fs::permissions(temporary.path, old.permissions(), error);
    write(out);
  });
  fs::rename(temporary.path, target, error);
  if (error) fail_to_write(path, error.message());
}

void write_file(const std::string& path, std::string_view content) {
  write_file(path, [&](std::ostream& out) { out << content; });
}

std::string absolute_path(std::string_view path, std::string_view folder) {
  std::error_code error;
  const fs::path absolute = fs::absolute(base::to_path(folder) / expand_home(path), error);
  if (error) base::reject("cannot tell where ", base::quote(path), " is: ", error.message());
  // ".." stays: after a link, it does not undo the name before it.
  fs::path tidy;
  for (const fs::path& part : absolute) {
    if (!part.empty() && part != ".") tidy /= part;
  }
  return base::to_utf8(tidy);
}

std::string folder_of(std::string_view path) {
  return base::to_utf8(base::to_path(absolute_path(path)).parent_path());
}

}  // namespace aicf::platform
