#include "formats/output.hpp"

#ifndef _WIN32
#include <sys/stat.h>
#include <unistd.h>
#endif

#include <algorithm>
#include <array>
#include <cerrno>
#include <charconv>
#include <cstdio>
#include <fstream>
#include <sstream>

#include <aicf/base/dtype_spelling.hpp>
#include <aicf/base/path.hpp>
#include "formats/error.hpp"
#include "formats/model_workload.hpp"
#include "formats/workload.hpp"
#include "platform/file.hpp"
#include "platform/links.hpp"

namespace aicf::formats {
namespace {

namespace fs = std::filesystem;

struct KindNames {
  std::string_view noun;
  std::array<std::string_view, 2> extensions;
};

/// By OutputKind. Manifests end in .toml too, so that name says nothing of a workload.
constexpr std::array<KindNames, 5> kKinds{{{"a .npy array", {".npy"}},
                                           {"an HTML page", {".html", ".htm"}},
                                           {"a JUnit report", {".xml"}},
                                           {"a tuning file", {".aicf-tune"}},
                                           {"a workload", {}}}};

const KindNames& names_of(OutputKind kind) { return kKinds.at(static_cast<size_t>(kind)); }

bool is_workload(const std::string& path) {
  return base::guarded(nullptr, 0, [&] { read_workload(path); }) == AICF_OK;
}

/// What a file's contents show it to be. Empty if they show nothing.
std::string_view noun_of_contents(const std::string& path) {
  std::string start(1024, '\0');
  std::ifstream in = platform::open_file(path);
  start.resize(in.read(start.data(), std::ssize(start)).gcount());
  const std::string text = base::lower_case(start);
  const auto has = [&](std::string_view part) { return text.find(part) != std::string::npos; };
  const bool is_markup =
      text.find('<') == text.find_first_not_of(" \t\r\n\xEF\xBB\xBF") && has("<");
  if (start.starts_with("\x93NUMPY")) return names_of(OutputKind::kArray).noun;
  if (start.starts_with("\177ELF") || start.starts_with("MZ\x90")) return "a library or program";
  if (start.starts_with("aicf-") && has("\t")) return names_of(OutputKind::kTuning).noun;
  if (is_markup && has("<testsuite")) return names_of(OutputKind::kTestReport).noun;
  if (is_markup && (has("<!doctype html") || has("<html"))) return names_of(OutputKind::kPage).noun;
  if (text.starts_with("<?xml")) return "another XML document";
  // An empty manifest and a script's comments read as a workload without cases.
  if (is_workload(path) && (start == format_workload({}) || !read_workload(path).empty())) {
    return names_of(OutputKind::kWorkload).noun;
  }
  return {};
}

void require_kind(const std::string& path, OutputKind kind) {
  const KindNames& names = names_of(kind);
  const std::string_view found = noun_of_contents(path);
  const std::string extension =
      base::lower_case(base::to_utf8(fs::canonical(base::to_path(path)).extension()));
  const bool is_named_so =
      !extension.empty() && std::ranges::count(names.extensions, extension) != 0;
  if (found.empty() ? is_named_so : found == names.noun) return;
  reject("cannot write {}: it holds {}, not {}; remove it or name another file", path,
         found.empty() ? "something else" : found, names.noun);
}

/// Whoever loads a file goes by its name.
void require_name_of_array(const std::string& path) {
  std::string extension = base::lower_case(base::to_utf8(base::to_path(path).extension()));
  extension = extension.substr(0, extension.find(':'));  // FILE:TENSOR, as an input is named
  constexpr std::string_view kOtherFormats =
      ".pt .pth .ckpt .bin .safetensors .npz .pkl .pickle .gguf .onnx .h5 .hdf5 .mat .csv .tsv "
      ".json .txt .raw .gz .zip";
  if (std::ranges::count(base::split(kOtherFormats, ' '), extension) == 0) return;
  reject(
      "cannot write {}: a result is a .npy array, not {}; name it {}, and read it with numpy.load",
      path, extension, base::to_utf8(base::to_path(path).replace_extension(".npy")));
}

#ifdef _WIN32

void write_to_descriptor(int /*descriptor*/, std::string_view /*bytes*/, const std::string&) {}

#else

void write_to_descriptor(int descriptor, std::string_view bytes, const std::string& path) {
  std::fflush(nullptr);  // what was printed before comes first
  while (!bytes.empty()) {
    const ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0) {
      bytes.remove_prefix(count);
    } else if (errno != EINTR) {
      throw base::Error(AICF_ERROR, fmt::format("cannot write {}: {}", path,
                                                std::generic_category().message(errno)));
    }
  }
}

bool leads_to(int descriptor, const std::string& path) {
  struct stat opened{};
  struct stat named{};
  return fstat(descriptor, &opened) == 0 && stat(path.c_str(), &named) == 0 &&
         opened.st_ino == named.st_ino && opened.st_dev == named.st_dev;
}

#endif

}  // namespace

std::optional<int> descriptor_behind([[maybe_unused]] const std::string& path) {
#ifndef _WIN32
  // Descriptors are links in a folder named fd, whichever of this process's or its shell's it is.
  std::error_code error;
  for (const fs::path& step : platform::links_from(base::to_path(path))) {
    const std::string name = step.filename();
    int descriptor = -1;
    std::from_chars(name.data(), name.data() + name.size(), descriptor);
    if (fs::is_symlink(step, error) && leads_to(descriptor, path) &&
        fs::canonical(fs::absolute(step).parent_path(), error).filename() == "fd") {
      return descriptor;
    }
  }
  for (const int descriptor : {STDOUT_FILENO, STDERR_FILENO}) {
    if (leads_to(descriptor, path)) return descriptor;
  }
#endif
  return std::nullopt;
}

bool is_same_file(const std::string& one, const std::string& other) {
  std::error_code error;
  if (fs::exists(base::to_path(one), error)) {
    return fs::is_regular_file(base::to_path(one), error) &&
           fs::equivalent(base::to_path(one), base::to_path(other), error);
  }
  const auto place_of = [&](const std::string& path) {
    return fs::weakly_canonical(
        fs::absolute(platform::links_from(base::to_path(path)).back(), error), error);
  };
  return place_of(one) == place_of(other) && !error;
}

Output::Output(std::string path, OutputKind kind, std::span<const std::string> inputs)
    : path_(std::move(path)), descriptor_(descriptor_behind(path_)) {
  for (const std::string& input : inputs) {
    if (!is_same_file(path_, input)) continue;
    reject("cannot write {}: it is also {}; name another file", path_,
           input == path_ ? "an input" : "the input " + input);
  }
  if (descriptor_) return;
  platform::require_writable(path_);
  std::error_code error;
  if (fs::is_regular_file(base::to_path(path_), error) &&
      !fs::is_empty(base::to_path(path_), error)) {
    require_kind(path_, kind);
  }
  if (kind == OutputKind::kArray) require_name_of_array(path_);
  if (kind == OutputKind::kWorkload && names_model(path_)) {
    reject("cannot write {}: a .json file is read as a model's config; name it .toml", path_);
  }
}

bool Output::is_standard_output() const { return descriptor_ == 1; }

void Output::write(const std::function<void(std::ostream&)>& write) const {
  if (!descriptor_) return platform::write_file(path_, write);
  std::ostringstream whole;
  write(whole);
  write_to_descriptor(*descriptor_, whole.view(), path_);
}

void Output::write(std::string_view content) const {
  write([&](std::ostream& out) { out << content; });
}

}  // namespace aicf::formats
