// Files and environment variables that last as long as one test.
#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <random>
#include <sstream>
#include <string>
#include <string_view>

namespace aicf::test {

inline std::string contents_of(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

/// A new folder that only this user can write to. It is removed at the end.
class Scratch {
 public:
  Scratch()
      : folder_(std::filesystem::canonical(std::filesystem::temp_directory_path()) /
                ("aicf-test-" + std::to_string(std::random_device()()))) {
    make_folder(folder_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() {
    std::error_code ignored;
    std::filesystem::remove_all(folder_, ignored);
  }

  [[nodiscard]] std::string folder() const { return folder_.string(); }
  [[nodiscard]] std::string path(const std::string& name) const {
    return (folder_ / name).string();
  }

  /// Makes a new file, and the folders that it needs. Returns its path.
  std::string write(const std::string& name, std::string_view content) const {
    const std::filesystem::path file = folder_ / name;
    make_folder(file.parent_path());
    std::filesystem::remove(file);  // a library that is loaded must not be overwritten in place
    std::ofstream(file, std::ios::binary) << content;
    keep_private(file);
    return file.string();
  }

 private:
  static void keep_private(const std::filesystem::path& path) {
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
  ScopedVariable(const char* name, const std::string& value) : name_(name) {
    if (const char* old = std::getenv(name)) old_ = old;
    setenv(name, value.c_str(), 1);
  }
  ScopedVariable(const ScopedVariable&) = delete;
  ScopedVariable& operator=(const ScopedVariable&) = delete;
  ~ScopedVariable() { old_ ? setenv(name_, old_->c_str(), 1) : unsetenv(name_); }

 private:
  const char* name_;
  std::optional<std::string> old_;
};

}  // namespace aicf::test
