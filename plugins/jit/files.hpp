// Files and their hashes. Paths in strings are UTF-8.
#pragma once

#include <aicf/base/path.hpp>
#include <optional>

#include "messages.hpp"

namespace aicf::jit {

using Path = std::filesystem::path;

using base::to_path;
using base::to_utf8;

bool is_file(const Path& path);
/// The entries of a folder in order, or none if it cannot be read.
std::vector<Path> list_folder(const Path& folder);
/// The first `limit` bytes of a regular file, or nothing if it cannot be read.
std::optional<std::string> read_file(const Path& path, uint64_t limit = UINT64_MAX);

/// Rejects a file or folder that code comes from, if any user may change it.
void refuse_if_open_to_all(const Path& path);
/// Reads a file that code comes from, or rejects it with the reason.
std::string read_code(const Path& path);

/// 128 bits in hexadecimal, which also depend on where each part ends.
std::string hash_of(std::initializer_list<std::string_view> parts);

}  // namespace aicf::jit
