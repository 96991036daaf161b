// Kernels given as CUDA source, PTX or a cubin, each with a description: see docs/reference/jit.md.
//
//   init       description.cpp and sources.cpp read the files, and nothing reads them again
//   supported  linkage.cpp finds the op's names, and binding.cpp matches a problem
//   prepare    kernel.cpp compiles, or finds the result in the disk cache; variant.cpp loads it
//   launch     variant.cpp fills in the addresses
#include <aicf/base/source_plugin.hpp>
#include <aicf/sdk/op.hpp>
#include <nlohmann/json.hpp>
#include <set>

#include "variant.hpp"

namespace aicf::jit {
namespace {

struct Options {
  std::vector<Path> kernel_paths;
  std::vector<Path> include_paths;
  std::vector<int32_t> precompile;
  Path nvrtc;
  uint64_t cache_mib = 256;

  explicit Options(const AicfHost& host) : base_(to_path(host.manifest_dir)) {
    const auto given = nlohmann::json::parse(host.options_json);
    for (const auto& option : given.items()) {
      choose(option.key(), {"kernel_paths", "include_paths", "precompile", "nvrtc", "cache_mib"},
             "option");
      try {
        read(option.key(), option.value());
      } catch (const sdk::Error& error) {
        reject("the option ", option.key(), ": ", error.what());
      }
    }
  }

 private:
  void read(const std::string& key, const nlohmann::json& value) {
    if (key == "cache_mib") {
      if (!value.is_number_unsigned()) reject("it must be a whole number");
      cache_mib = std::min<uint64_t>(value.get<uint64_t>(), UINT32_MAX);
    } else if (key == "nvrtc") {
      if (!value.is_string()) reject("it must be a string");
      nvrtc = absolute(value.get<std::string>());
    } else {
      if (!value.is_array()) reject("it must be a list of strings");
      for (const auto& item : value) {
        if (!item.is_string()) reject("it must be a list of strings");
        const auto text = item.get<std::string>();
        if (key == "precompile") {
          precompile.push_back(Architecture::parse(text).capability);
        } else {
          (key == "kernel_paths" ? kernel_paths : include_paths).push_back(absolute(text));
        }
      }
    }
  }

  [[nodiscard]] Path absolute(const std::string& text) const {
    const char* home = std::getenv("HOME");
    const bool at_home = home != nullptr && (text == "~" || text.starts_with("~/"));
    const Path path = base_ / to_path(at_home ? home + text.substr(1) : text);
    if (!path.is_absolute()) reject(text, " is relative, and there is no manifest to start from");
    return std::filesystem::weakly_canonical(path);
  }

  Path base_;
};

bool is_name(std::string_view name) {
  return !name.empty() && name.size() <= 64 && std::ranges::all_of(name, [](char c) {
    return base::is_word_character(c) || c == '-' || c == '.';
  });
}

/// Manifests, workloads and editors' hidden files may share a folder with descriptions.
bool is_description(const Path& path) {
  if (path.extension() != ".toml" || to_utf8(path.filename()).starts_with('.')) return false;
  for (const char* suffix : {".cu", ".ptx", ".cubin"}) {
    if (is_file(Path(path).replace_extension(suffix))) return true;
  }
  return names_a_kernel(read_file(path).value_or(""));
}

/// An op that a description declares. It has no reference.
struct DeclaredOp {
  void fill(const sdk::Call& /*call*/, uint32_t /*input*/, uint64_t /*seed*/) const {
    fail("a description cannot say how to make it");
  }

  std::shared_ptr<const Family> owner;  // of its texts
};

/// Turns the folders into variants. A mistake costs only the file that it is in.
class Catalogue {
 public:
  explicit Catalogue(sdk::Plugin& plugin) : plugin_(plugin), options_(plugin.host()) {}

  void fill() {
    const AicfHost& host = plugin_.host();
    const auto* source = static_cast<const base::SourceFile*>(
        host.get_extension(host.self, base::kSourceFileExtension));
    if (options_.kernel_paths.empty() && source == nullptr) return;
    toolchain_.reset(new Toolchain{host, Compiler(options_.nvrtc, host),
                                   DiskCache(to_path(host.cache_dir), options_.cache_mib << 20)});
    if (source != nullptr) add_named(*source);
    for (const Path& folder : options_.kernel_paths) {
      if (watch(folder)) logging_mistakes([&] { add_folder(folder); });
    }
    for (const Path& path : cuda_files_) {
      if (watched_.contains(path) || watched_.contains(Path(path).replace_extension(".toml")))
        continue;
      toolchain_->log(AICF_LOG_WARNING, cat(to_utf8(path), " is not used, since there is no ",
                                            to_utf8(path.stem()), ".toml beside it"));
    }
    if (needs_compiler_ && !toolchain_->compiler.absence().empty()) {
      toolchain_->log(AICF_LOG_WARNING, "compiling kernels " + toolchain_->compiler.absence());
    }
  }

 private:
  /// False if it is watched already.
  bool watch(const Path& path) {
    const bool is_new = watched_.insert(path.lexically_normal()).second;
    if (is_new) plugin_.host().watch_file(plugin_.host().self, to_utf8(path).c_str());
    return is_new;
  }

  template <class Body>
  void logging_mistakes(const Body& body) {
    try {
      body();
    } catch (const std::runtime_error& error) {
      toolchain_->log(AICF_LOG_ERROR, error.what());
    }
  }

  void add_folder(const Path& folder) {
    if (!is_directory(folder)) reject("kernel_paths: ", to_utf8(folder), " is not a folder");
    refuse_if_open_to_all(folder);
    for (const Path& path : list_folder(folder)) {
      if (path.extension() == ".cu" && is_file(path)) cuda_files_.push_back(path);
      if (is_description(path)) logging_mistakes([&] { add_description(path); });
    }
  }

  /// The instance stands for this one file, so a mistake fails it.
  void add_named(const base::SourceFile& source) {
    const Path path = to_path(source.path).replace_extension(".toml");
    if (source.description == nullptr && !is_file(path)) {
      reject("there is no ", to_utf8(path.filename()),
             " beside it to describe the kernel; if a .py ", "file does that, name that file");
    }
    add_description(path, source.description);
  }

  void add_op(const std::shared_ptr<const Family>& family) {
    const Description& description = family->description;
    const auto& [op, signature] = std::tie(description.info.op, description.signature);
    const auto [known, is_new] = signatures_.emplace(op, signature);
    if (known->second != signature) {
      reject(description.path, ": another description gives ", op, " another signature");
    }
    if (!is_new) return;
    sdk::OpInfo info{
        .name = op.c_str(), .signature = signature.c_str(), .version = description.info.op_version};
    for (const std::string& sample : description.info.samples)
      info.samples.push_back(sample.c_str());
    plugin_.add_op(sdk::make_op(DeclaredOp{family}, std::move(info)));
  }

  /// `text` stands in for the file.
  void add_description(const Path& path, const char* text = nullptr) {
    if (text == nullptr) watch(path);
    const auto family = std::make_shared<Family>();
    Description& description = family->description;
    description.path = text == nullptr ? to_utf8(path) : "jit_kernel " + to_utf8(path.stem());
    description.info.name = to_utf8(path.stem());
    if (!is_name(description.info.name)) {
      reject(description.path, ": a kernel's name is up to 64 of a-z, A-Z, 0-9, '_', '-' and '.'");
    }
    try {
      description.text = text == nullptr ? read_code(path) : text;
      description.parse(plugin_.builtin_ops());
      family->sources = read_sources(description, path.parent_path());
    } catch (const sdk::Error& error) {
      claim(description.info.name, description);
      add_broken_variant(plugin_, description.info, error.what());
      throw;
    }
    if (!description.signature.empty()) add_op(family);
    for (const Configuration& configuration : description.configurations) {
      claim(configuration.variant_name, description);
      auto kernel = std::make_unique<Kernel>(toolchain_, family, configuration);
      for (const int32_t capability : options_.precompile) kernel->precompile(capability);
      add_variant(plugin_, std::move(kernel));
    }
  }

  Sources read_sources(const Description& description, const Path& folder) {
    const Path source = folder / to_path(description.source);
    watch(source);
    try {
      if (description.language == Language::kCubin) return read_cubin(source);
      if (description.language == Language::kPtx) return read_ptx(source);
      needs_compiler_ = true;
      return read_cuda(source, options_.include_paths, [&](const Path& path) { watch(path); });
    } catch (const sdk::Error& error) {
      reject(description.path, ":", description.source_line, ": ", error.what());
    }
  }

  void claim(const std::string& name, const Description& description) {
    const auto [owner, is_new] = owners_.emplace(name, description.path);
    if (!is_new) reject(description.path, " is left out: ", owner->second, " also makes ", name);
  }

  sdk::Plugin& plugin_;
  Options options_;
  std::shared_ptr<Toolchain> toolchain_;
  std::set<Path> watched_;
  std::vector<Path> cuda_files_;
  std::map<std::string, std::string> owners_;      // of variants' names
  std::map<std::string, std::string> signatures_;  // by op
  bool needs_compiler_ = false;
};

void define(sdk::Plugin& plugin) { Catalogue(plugin).fill(); }

}  // namespace
}  // namespace aicf::jit

AICF_DEFINE_PLUGIN("jit", "Kernels given as CUDA source, PTX or a cubin", aicf::jit::define)
