// Reads parts of a library, from its file or from memory, and refuses any that lies beyond its end.
#pragma once

#include <algorithm>
#include <fstream>
#include <string>
#include <vector>

#include "formats/error.hpp"
#include "platform/file.hpp"

namespace aicf::loader {

class BinaryFile {
 public:
  explicit BinaryFile(const std::string& path)
      : in_(platform::open_file(path)), size_(in_.seekg(0, std::ios::end).tellg()) {
    if (size_ == 0) formats::reject("it is empty");
    head_ = read<char>(0, std::min(size_, kHeadBytes));
  }

  /// The bytes must outlast it.
  static BinaryFile over(std::string_view bytes) { return {bytes.data(), bytes.size()}; }

  [[nodiscard]] uint64_t size() const { return size_; }

  void require(uint64_t offset, uint64_t bytes) const {
    if (offset > size_ || bytes > size_ - offset) {
      formats::reject(
          "it is truncated: it ends after {} bytes, before all that its header describes", size_);
    }
  }

  template <class Entry>
  std::vector<Entry> read(uint64_t offset, uint64_t count) {
    const uint64_t bytes = count * sizeof(Entry);
    require(offset, bytes);
    std::vector<Entry> entries(count);
    auto* place = reinterpret_cast<char*>(entries.data());
    if (memory_ != nullptr) {
      std::copy_n(memory_ + offset, bytes, place);
    } else if (offset + bytes <= head_.size()) {
      std::copy_n(head_.data() + offset, bytes, place);
    } else if (!in_.seekg(static_cast<std::streamoff>(offset))
                    .read(place, static_cast<std::streamsize>(bytes))) {
      formats::reject("it could not be read to its end");
    }
    return entries;
  }

  /// Up to a zero byte.
  std::string text_at(uint64_t offset) {
    require(offset, 1);
    if (memory_ != nullptr) {
      return {memory_ + offset, std::find(memory_ + offset, memory_ + size_, '\0')};
    }
    std::string text;
    std::getline(in_.seekg(static_cast<std::streamoff>(offset)), text, '\0');
    return text;
  }

  /// True too if it ends within those bytes.
  bool may_start_with(std::string_view magic) {
    const std::vector<char> start = read<char>(0, std::min<uint64_t>(size_, magic.size()));
    return magic.starts_with({start.data(), start.size()});
  }

 private:
  /// One read of so much holds most tables, each of which would cost two system calls.
  static constexpr uint64_t kHeadBytes = 32 << 10;

  BinaryFile(const char* memory, uint64_t size) : memory_(memory), size_(size) {
    if (size_ == 0) formats::reject("it is empty");
  }

  std::ifstream in_;
  const char* memory_ = nullptr;
  uint64_t size_;
  std::vector<char> head_;
};

}  // namespace aicf::loader
