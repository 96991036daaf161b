#include "formats/safetensors.hpp"

#include <aicf/base/dtype_spelling.hpp>
#include <istream>

#include "formats/error.hpp"
#include "formats/json_reader.hpp"

namespace aicf::formats {
namespace {

nlohmann::json read_safetensors_header(std::istream& in, uint64_t file_size) {
  char start[sizeof(uint64_t)] = {};
  if (!in.read(start, sizeof start)) reject("it is {}", file_size == 0 ? "empty" : "truncated");
  if (std::string_view(start, sizeof start) == "version ") {
    reject("it is a pointer of Git LFS, not the tensors; run git lfs pull");
  }
  if (in.peek() != '{' && !in.eof()) reject("it is not a .safetensors file");
  const auto length = std::bit_cast<uint64_t>(start);
  if (length > kMaxSafetensorsHeaderBytes) {
    reject("its header has {} bytes, and the limit is {}", length, kMaxSafetensorsHeaderBytes);
  }
  if (length > file_size - sizeof start) reject("it is truncated within its header");
  std::string text(length, '\0');
  in.read(text.data(), std::ssize(text));
  nlohmann::json header = within("its header", [&] { return parse_json_object(text); });
  header.erase("__metadata__");
  return header;
}

std::vector<int64_t> counts_in(const nlohmann::json& entry, const char* key) {
  const auto list = entry.find(key);
  const auto is_count = [](const nlohmann::json& value) {
    return value.is_number_unsigned() && value.get<uint64_t>() <= uint64_t{INT64_MAX};
  };
  if (list == entry.end() || !list->is_array() || list->size() > kMaxRank ||
      !std::all_of(list->begin(), list->end(), is_count)) {
    reject("its header is malformed: '{}' must list up to {} whole numbers", key, kMaxRank);
  }
  return list->get<std::vector<int64_t>>();
}

struct ByteRange {
  uint64_t begin;
  uint64_t end;
};

ByteRange range_of(const nlohmann::json& entry) {
  const std::vector<int64_t> ends = counts_in(entry, "data_offsets");
  if (ends.size() != 2 || ends[0] > ends[1]) {
    reject("its header is malformed: 'data_offsets' must be a start and an end");
  }
  return {static_cast<uint64_t>(ends[0]), static_cast<uint64_t>(ends[1])};
}

/// A few names that hold this one come first, then those that are the fewest edits from it.
std::string tensors_near(const std::string& name, const nlohmann::json& header) {
  constexpr size_t kListed = 5;
  constexpr size_t kLongest = 160;  // of a name, as far as it is compared
  std::vector<std::pair<size_t, std::string_view>> ranked;
  for (const auto& [other, entry] : header.get_ref<const nlohmann::json::object_t&>()) {
    const std::string_view start = std::string_view(other).substr(0, kLongest);
    const bool holds_it = start.find(name) != std::string_view::npos;
    ranked.emplace_back(holds_it ? 0 : 1 + base::edit_distance(name, start), other);
  }
  std::ranges::sort(ranked);
  std::vector<std::string> names;
  for (size_t i = 0; i < std::min(kListed, ranked.size()); ++i) {
    names.push_back(base::quote(ranked[i].second));
  }
  if (ranked.size() > kListed) names.push_back(fmt::format("{} more", ranked.size() - kListed));
  return base::list_of(names, "and");
}

const nlohmann::json& entry_named(const std::string& name, const nlohmann::json& header) {
  if (header.empty()) reject("it has no tensors");
  if (name.empty() && header.size() == 1) return header.front();
  if (const auto found = header.find(name); found != header.end()) return *found;
  reject("{}; it has {}",
         name.empty() ? "name a tensor, as in FILE.safetensors:NAME"
                      : "there is no tensor " + base::quote(name),
         tensors_near(name, header));
}

AicfDtype stored_dtype(const nlohmann::json& entry) {
  const auto name = entry.find("dtype");
  if (name == entry.end() || !name->is_string()) reject("its header is malformed: no 'dtype'");
  const auto& text = name->get_ref<const std::string&>();
  const AicfDtype dtype = text == "F4" ? AicfDtype{AICF_F4E2M1} : base::find_dtype(text);
  if (dtype == AICF_DTYPE_NONE) reject("its dtype {} is not one of aicf's", base::quote(text));
  return dtype;
}

}  // namespace

TensorSpec seek_safetensor(std::istream& in, const std::string& name, AicfDtype dtype) {
  const uint64_t file_size = in.seekg(0, std::ios::end).tellg();
  const nlohmann::json header = read_safetensors_header(in.seekg(0), file_size);
  const uint64_t data_start = in.tellg();
  for (const nlohmann::json& entry : header) {
    if (const uint64_t end = data_start + range_of(entry).end; end > file_size) {
      reject("it is truncated: it should have {} bytes or more, but has {}", end, file_size);
    }
  }
  const nlohmann::json& entry = entry_named(name, header);
  const TensorSpec stored = dense_spec(stored_dtype(entry), counts_in(entry, "shape"));
  const auto [begin, end] = range_of(entry);
  if (const uint64_t bytes = storage_of(stored).bytes; bytes != end - begin) {
    reject("its header is malformed: {} takes {} bytes, but is given {}", to_string(stored), bytes,
           end - begin);
  }
  in.seekg(static_cast<std::streamoff>(data_start + begin));
  return reinterpreted(stored, dtype);
}

}  // namespace aicf::formats
