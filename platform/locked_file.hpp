// A file that several processes change in turn.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace aicf::platform {

/// Holds a lock on a file, which the system lifts if the process dies. Errors name the file.
class LockedFile {
 public:
  /// To write, the file and its folders are created. To read, a missing file counts as empty.
  enum class Mode {
    kRead,
    kWrite,
    kWriteIfFree,  ///< does not wait: while another holds the lock, `exists` is false
    /// Does not wait, and the system puts what is written at the file's end. On Windows, where a
    /// writer replaces the contents in place, `exists` is false while one holds the lock.
    kAppend
  };

  /// Waits for other holders, but not for ever.
  LockedFile(std::string path, Mode mode);
  ~LockedFile() { close(); }
  LockedFile(const LockedFile&) = delete;
  LockedFile& operator=(const LockedFile&) = delete;

  [[nodiscard]] bool exists() const { return descriptor_ >= 0; }
  [[nodiscard]] uint64_t size() const;
  [[nodiscard]] std::string read(uint64_t offset = 0, uint64_t most_bytes = UINT64_MAX) const;
  /// Adds all of the text, or none of it.
  void append(std::string_view text);
  void truncate(uint64_t size);
  /// Gives the file new contents, as the holder's last act.
  void replace(std::string_view text);

 private:
  void open(Mode mode);
  [[nodiscard]] bool try_lock(Mode mode) const;
  void close();
  /// 0 at the end of the file.
  [[nodiscard]] size_t read_some(uint64_t offset, std::span<char> bytes) const;
  size_t write_some(uint64_t offset, std::string_view bytes);
  void write(uint64_t offset, std::string_view text);
  [[noreturn]] void fail(int error) const;

  std::string path_;
  int descriptor_ = -1;  // on Windows a handle, of which only 32 bits count
};

}  // namespace aicf::platform
