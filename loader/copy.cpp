#include "loader/copy.hpp"

#include <aicf/base/error.hpp>
#include <aicf/base/path.hpp>
#include <algorithm>
#include <cstring>

#include "formats/error.hpp"
#include "loader/file_state.hpp"
#include "loader/image.hpp"
#include "loader/weak_table.hpp"
#include "platform/environment.hpp"

namespace aicf::loader {
namespace {

namespace fs = std::filesystem;
using base::to_path;
using base::to_utf8;
using formats::reject;

/// Ends a copy. The list of its sources lies just before it.
struct Footer {
  uint64_t content_hash;
  uint64_t list_size;
  uint64_t format;
};
/// Any number that changes when copies come to be made in another way.
constexpr uint64_t kCopyFormat = 0x01'79'70'6f'63'66'63'61;

template <class Value>
std::string_view bytes_of(const Value& value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

/// For each: its mark, its path and a zero byte.
std::string list_of(const std::vector<FileVersion>& sources) {
  std::string list;
  for (const FileVersion& source : sources)
    list.append(bytes_of(source.mark)) += source.path + '\0';
  return list;
}

/// None if the file is not a whole copy.
std::vector<FileVersion> sources_in(const std::string& path) try {
  BinaryFile file(path);
  const uint64_t end = file.size() - sizeof(Footer);
  const Footer footer = file.read<Footer>(end, 1)[0];
  std::vector<FileVersion> sources;
  for (uint64_t at = end - footer.list_size; footer.format == kCopyFormat && at < end;) {
    sources.push_back({file.text_at(at + sizeof(uint64_t)), file.read<uint64_t>(at, 1)[0]});
    at += sizeof(uint64_t) + sources.back().path.size() + 1;
  }
  return sources;
} catch (const base::Error&) {
  return {};
}

Footer footer_of(std::string_view bytes) {
  Footer footer{};
  if (bytes.size() >= sizeof footer) {
    std::memcpy(&footer, &bytes[bytes.size() - sizeof footer], sizeof footer);
  }
  return footer;
}

bool has_changed(const FileVersion& file) { return change_mark(file.path) != file.mark; }

std::string read_whole(const FileVersion& file) {
  std::string bytes(FileStamp::of(file.path).size, '\0');
  const bool is_whole =
      !platform::open_file(file.path).read(bytes.data(), std::ssize(bytes)).fail();
  if (has_changed(file)) reject("it is still being written");
  if (!is_whole) reject("it could not be read to its end");
  return bytes;
}

std::string name_of_file(const std::string& path) { return path.substr(path.rfind('/') + 1); }

}  // namespace

Copy::Copy(const CopyOrder& order, os::SharedFile file, bool is_certain)
    : file_(std::move(file)),
      sources_(sources_of(order)),
      content_hash_(footer_of(file_->bytes).content_hash),
      is_certain_(is_certain) {
  for (const auto& [name, needed] : order.dependencies) {
    dependencies_.push_back(needed);
    for (const SharedCopy& further : needed->dependencies_) {
      if (std::ranges::count(dependencies_, further) == 0) dependencies_.push_back(further);
    }
  }
}

std::vector<FileVersion> Copy::sources_of(const CopyOrder& order) {
  std::vector sources{order.original};
  if (order.owner) sources.push_back(*order.owner);
  for (const auto& [name, needed] : order.dependencies) {
    for (const FileVersion& source : needed->sources_) {
      if (std::ranges::count(sources, source) == 0) sources.push_back(source);
    }
  }
  return sources;
}

// The system knows an open library by its path, so a copy's path follows from all that is in it.
SharedCopy Copy::of(const CopyOrder& order) {
  const FileVersion& original = order.original;
  std::string key = order.cache_folder + '\0' + list_of(sources_of(order));
  key += bytes_of(kCopyFormat);
  for (const auto& [name, needed] : order.dependencies) key += needed->path() + '\0';
  const auto place_of = [&](std::string_view more) {
    if (order.cache_folder.empty()) return std::string();
    return fmt::format("{}/{:016x}/{}", os::folder_of_copies(order.cache_folder),
                       hash_bytes(key + std::string(more)), name_of_file(original.path));
  };
  const auto kept_at = [](const std::string& place) {
    os::SharedFile file = place.empty() ? nullptr : os::hold(place);
    return file != nullptr && footer_of(file->bytes).format == kCopyFormat ? file : nullptr;
  };
  const auto share = [&](os::SharedFile file, bool is_certain) -> SharedCopy {
    if (file == nullptr) return nullptr;
    auto copy = std::make_shared<const Copy>(order, std::move(file), is_certain);
    WeakTable<Copy>::instance().add(key, copy);
    return copy;
  };

  SharedCopy in_use = WeakTable<Copy>::instance().find(key);
  if (in_use != nullptr && in_use->is_certain_) return in_use;
  if (in_use == nullptr) {
    if (SharedCopy kept = share(kept_at(place_of({})), true)) return kept;
  }

  const bool has_writer = platform::is_open_for_writing(original.path);
  if (has_writer && order.refuses_open_writer) reject("it is still being written");
  const bool is_certain = !has_writer && platform::is_settled(original.path);
  std::string bytes = read_whole(original);
  const uint64_t content_hash = hash_bytes(bytes);
  if (in_use != nullptr && in_use->content_hash_ == content_hash) return in_use;

  const std::string place = place_of(is_certain ? "" : bytes_of(content_hash));
  os::SharedFile file = kept_at(place);
  return share(file != nullptr ? file : write(order, place, std::move(bytes)), is_certain);
}

os::SharedFile Copy::write(const CopyOrder& order, const std::string& place, std::string bytes) {
  const std::string list = list_of(sources_of(order));
  const Footer footer{hash_bytes(bytes), list.size(), kCopyFormat};
  os::vet_library(BinaryFile::over(bytes), order.symbol);
  std::map<std::string, std::string> stand_ins;
  bool can_be_kept = !place.empty();
  for (const auto& [name, needed] : order.dependencies) {
    stand_ins[name] = needed->path();
    can_be_kept = can_be_kept && !os::is_unnamed(needed->path());
  }
  os::adapt_copy(bytes, platform::folder_of(order.original.path), stand_ins);
  bytes.append(list).append(bytes_of(footer));

  if (can_be_kept) {
    remove_copies(order.cache_folder, WhichCopies::kOutdated);
    os::SharedFile file = os::write_and_hold(place, bytes);
    if (file != nullptr && file->bytes == bytes) return file;
  }
  return os::hold_unnamed(name_of_file(order.original.path), bytes);
}

bool Copy::restore() const {
  const auto is_there = [](const Copy& copy) {
    std::error_code error;
    return fs::exists(to_path(copy.path()), error) ||
           os::write_and_hold(copy.path(), copy.file_->bytes) != nullptr;
  };
  return is_there(*this) &&
         std::ranges::all_of(dependencies_, [&](const auto& needed) { return is_there(*needed); });
}

std::string original_of(const std::string& path) {
  const std::vector<FileVersion> sources = sources_in(path);
  return sources.empty() ? "" : sources[0].path;
}

// A file that lies directly in the folder is a draft.
void remove_copies(const std::string& cache_folder, WhichCopies which) {
  for (const std::string& entry : entries_of(os::folder_of_copies(cache_folder))) {
    std::error_code error;
    if (!fs::is_directory(fs::symlink_status(to_path(entry), error))) {
      os::remove_unless_held(entry);
      continue;
    }
    for (fs::directory_iterator file(to_path(entry), error), end; !error && file != end;
         file.increment(error)) {
      const std::vector<FileVersion> sources = sources_in(to_utf8(file->path()));
      if (which == WhichCopies::kAll || sources.empty() ||
          std::ranges::any_of(sources, has_changed)) {
        os::remove_unless_held(to_utf8(file->path()));
      }
    }
    fs::remove(to_path(entry), error);  // if it is empty
  }
}

}  // namespace aicf::loader
