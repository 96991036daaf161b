// Reading and writing whole files. Paths are UTF-8, and errors name the file and the cause.
#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <string>
#include <string_view>

namespace aicf::platform {

/// Opens a regular file. Throws INVALID_ARGUMENT if it is missing, unreadable, a folder or a pipe.
std::ifstream open_file(const std::string& path);

/// As `open_file`, but a pipe is read too. Throws INVALID_ARGUMENT beyond `max_bytes`.
std::string read_file(const std::string& path, uint64_t max_bytes);

/// Throws INVALID_ARGUMENT for a folder, a disk, a read-only file, or a file in a missing folder.
void require_writable(const std::string& path);

/// Readers see the old file or the new one, whole, even if this process is killed or `write`
/// throws. A link is followed, and a device or pipe is written directly. Throws INVALID_ARGUMENT
/// if the file cannot be created, as when its folder is missing, and ERROR if writing fails.
void write_file(const std::string& path, const std::function<void(std::ostream&)>& write);
void write_file(const std::string& path, std::string_view content);

/// An absolute path, with a leading ~ as the home folder. A relative one starts at `folder`, which
/// itself starts at the working directory.
std::string absolute_path(std::string_view path, std::string_view folder = {});

/// The absolute folder in which a file lies.
std::string folder_of(std::string_view path);

}  // namespace aicf::platform
