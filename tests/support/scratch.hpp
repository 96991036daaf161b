// Files and environment variables that last as long as one test. All text is UTF-8.
#pragma once

#include <aicf/base/path.hpp>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <string_view>

#include "platform/environment.hpp"

namespace aicf::test {

using base::to_path;
using base::to_utf8;

#ifdef _WIN32
constexpr bool kOnWindows = true;
constexpr const char* kHomeVariable = "USERPROFILE";
constexpr const char* kTemporaryVariable = "TMP";
#else
constexpr bool kOnWindows = false;
constexpr const char* kHomeVariable = "HOME";
constexpr const char* kTemporaryVariable = "TMPDIR";
#endif

/// With ".so" or ".dll".
inline std::string as_library(const std::string& stem) {
  return stem + std::string(platform::kLibrarySuffix);
}

/// A path from the root, with the current drive where there are drives.
inline std::string rooted(const std::string& path) {
  return to_utf8(std::filesystem::current_path().root_name()) + path;
}

inline std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(to_path(path), std::ios::binary).rdbuf();
  return text.str();
}

/// A new folder that only this user can write to, and whose name fits no one code page. It is
/// removed at the end.
class Scratch {
 public:
  Scratch()
      : folder_(std::filesystem::canonical(std::filesystem::temp_directory_path()) /
                to_path("aicf-tëst-試-" + std::to_string(std::random_device()()))) {
    make_folder(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::string folder() const { return to_utf8(folder_); }
  [[nodiscard]] std::string path(const std::string& name) const {
    return to_utf8(folder_ / to_path(name));
  }

  /// Makes a new file, and the folders that it needs. Returns its path.
  std::string write(const std::string& name, std::string_view content) const {
    const std::filesystem::path file = folder_ / to_path(name);
    make_folder(file.parent_path());
    // A library that is loaded must not be overwritten in place, and Windows only lets it be moved.
    if (std::error_code error; !remove(file, error) && error) {
      rename(file, folder_ / (".old-" + std::to_string(std::random_device()())));
    }
    std::ofstream(file, std::ios::binary) << content;
    keep_private(file);
    return to_utf8(file);
  }

 private:
  static void keep_private(const std::filesystem::path& path) {
    if (kOnWindows) return;
    permissions(path, std::filesystem::perms::others_write, std::filesystem::perm_options::remove);
  }
  static void make_folder(const std::filesystem::path& path) {
    create_directories(path);
    keep_private(path);
  }

  std::filesystem::path folder_;
};

class ScopedVariable {
 public:
  ScopedVariable(const char* name, const std::string& value) : name_(name), old_(get()) {
    set(value);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { set(old_); }

 private:
  using Value = std::optional<std::string>;

#ifdef _WIN32
  [[nodiscard]] Value get() const {
    const wchar_t* value = _wgetenv(to_path(name_).c_str());
    return value != nullptr ? Value(to_utf8(value)) : Value();
  }
  void set(const Value& value) const {
    _wputenv_s(to_path(name_).c_str(), to_path(value.value_or("")).c_str());
  }
#else
  [[nodiscard]] Value get() const {
    const char* value = std::getenv(name_);
    return value != nullptr ? Value(value) : Value();
  }
  void set(const Value& value) const { value ? setenv(name_, value->c_str(), 1) : unsetenv(name_); }
#endif

  const char* name_;
  Value old_;
};

}  // namespace aicf::test
