#include "sources.hpp"

#include <map>

namespace aicf::jit {
namespace {

std::string text_of(const Path& path) {
  std::string text = read_code(path);
  if (text.find('\0') != std::string::npos) {
    reject(to_utf8(path), " is UTF-16 or binary, and must be saved as UTF-8");
  }
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  return text;
}

/// The name in an #include line, with its quotes or brackets, or "".
std::string_view included_name(std::string_view line) {
  Scanner scanner(line);
  if (!scanner.accept("#") || !scanner.accept("include")) return {};
  const std::string_view rest = scanner.rest();
  if (!rest.starts_with('"') && !rest.starts_with('<')) return {};
  return rest.substr(0, rest.find(rest[0] == '"' ? '"' : '>', 1) + 1);
}

class Collector {
 public:
  Collector(const std::vector<Path>& include_paths, const Watch& watch)
      : include_paths_(include_paths), watch_(watch) {}

  Sources collect(const Path& source) {
    add_file(source);
    add_embedded("aicf/sdk/portable.hpp");
    add_embedded("aicf_jit_parameters.cuh");
    return std::move(sources_);
  }

 private:
  /// The author's files get numbers for names, since two folders may each have a "common.cuh".
  std::string add_file(const Path& path) {
    const auto [entry, is_new] = names_.emplace(std::filesystem::weakly_canonical(path),
                                                cat("aicf_jit_", sources_.files.size()));
    if (is_new) add(entry->second, text_of(path), path);
    return entry->second;
  }

  bool add_embedded(const std::string& name) {
    if (std::ranges::count(sources_.files, name, &Sources::File::name) != 0) return true;
    const std::string_view text = embedded_header(name);
    if (!text.empty()) add(name, text, {});
    return !text.empty();
  }

  /// `path` is empty for an embedded header.
  void add(const std::string& name, std::string_view text, const Path& path) {
    const size_t index = sources_.files.size();
    sources_.files.push_back({name, ""});
    sources_.hash = hash_of({sources_.hash, text});
    std::string copy = path.empty() ? "" : line_directive(to_utf8(path), 1);
    while (!text.empty()) {
      const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
      text.remove_prefix(line.size());
      const size_t start = copy.size();
      copy += line;
      if (const std::string_view included = included_name(line); !included.empty()) {
        const std::string replacement = resolve(included, path);
        sources_.hash = hash_of({sources_.hash, replacement});
        copy.replace(start + (included.data() - line.data()), included.size(), replacement);
      }
    }
    sources_.files[index].text = copy + "\n";
  }

  std::string resolve(std::string_view included, const Path& includer) {
    const std::string name(included.substr(1, included.size() - 2));
    if (name.starts_with("aicf/") || includer.empty()) {
      add_embedded(name);
      return std::string(included);
    }
    std::vector<Path> folders = include_paths_;
    if (included[0] == '"' || to_path(name).is_absolute()) {
      folders.insert(folders.begin(), includer.parent_path());
    }
    for (const Path& folder : folders) {
      const Path path = folder / to_path(name);
      watch_(path);
      if (is_file(path)) return cat("<", add_file(path), ">");
    }
    add_embedded(name);
    return std::string(included);
  }

  const std::vector<Path>& include_paths_;
  const Watch& watch_;
  std::map<Path, std::string> names_;
  Sources sources_;
};

/// Whether the tables of a 64-bit ELF file for CUDA, and the sections in them, lie inside it.
bool is_whole_cubin(std::string_view image) {
  const auto number = [&](uint64_t offset, size_t bytes) {
    uint64_t value = 0;
    std::memcpy(&value, image.data() + offset, bytes);
    return value;
  };
  const auto holds = [&](uint64_t offset, uint64_t size) {
    return offset <= image.size() && size <= image.size() - offset;
  };
  constexpr uint64_t kHeaderBytes = 64;  // of the file, and of each section
  constexpr uint64_t kCudaMachine = 190;
  if (!holds(0, kHeaderBytes) || !image.starts_with("\177ELF\2")) return false;
  const uint64_t sections = number(40, 8);
  const uint64_t section_count = number(60, 2);
  if (number(18, 2) != kCudaMachine || !holds(sections, section_count * kHeaderBytes) ||
      !holds(number(32, 8), number(54, 2) * number(56, 2))) {
    return false;
  }
  for (uint64_t i = 0; i < section_count; ++i) {
    constexpr uint64_t kProgramBits = 1;
    const uint64_t header = sections + i * kHeaderBytes;
    const bool has_bytes = number(header + 4, 4) == kProgramBits;
    if (has_bytes && !holds(number(header + 24, 8), number(header + 32, 8))) return false;
  }
  return true;
}

Sources single_file(std::string content) {
  std::string hash = hash_of({content});
  return {{{"", std::move(content)}}, std::move(hash)};
}

}  // namespace

Sources read_cuda(const Path& source, const std::vector<Path>& include_paths, const Watch& watch) {
  return Collector(include_paths, watch).collect(source);
}

Sources read_cubin(const Path& source) {
  std::string image = read_code(source);
  if (!is_whole_cubin(image)) reject(to_utf8(source), " is not a cubin, or is cut short");
  return single_file(std::move(image));
}

Sources read_ptx(const Path& source) {
  std::string text = text_of(source);
  if (text.find(".entry") == std::string::npos)
    reject(to_utf8(source), " is not PTX with a kernel");
  return single_file(std::move(text));
}

std::string line_directive(std::string_view path, int64_t line) {
  std::string quoted;
  for (const char c : path) {
    if (c == '"' || c == '\\') quoted += '\\';
    quoted += c == '\n' ? ' ' : c;
  }
  return cat("#line ", line, " \"", quoted, "\"\n");
}

}  // namespace aicf::jit
