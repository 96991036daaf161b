#include "compiler.hpp"

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include "platform.hpp"

namespace aicf::jit {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;

/// Where pip puts NVRTC, if the plugin is in a Python package, and then the system's folders.
std::vector<Path> search_folders(Path plugin_folder) {
  std::vector<Path> folders;
  for (; plugin_folder.has_relative_path(); plugin_folder = plugin_folder.parent_path()) {
    if (!to_utf8(plugin_folder).ends_with("-packages")) continue;
    folders.push_back(plugin_folder / "nvidia" / cat("cu", kCudaMajor) / "lib");
    folders.push_back(plugin_folder / "nvidia/cuda_nvrtc/lib");
  }
  for (Path& folder : platform::library_folders()) folders.push_back(std::move(folder));
  return folders;
}

/// CUDA's own headers, as a toolkit, a Linux distribution, conda or pip lays them out.
Names header_options(const Path& library) {
  for (const char* relative : {"../include", "../../include", "../../cuda_runtime/include"}) {
    const Path folder = library.parent_path() / relative;
    if (is_file(folder / "cuda_fp16.h")) {
      return {"-I" + to_utf8(folder), "-I" + to_utf8(folder / "cccl")};
    }
  }
  return {};
}

/// NVRTC opens this library by its bare name, which finds it only if it is loaded already or on the
/// system's path.
void open_builtins(const Path& folder) {
  for (const Path& path : list_folder(folder)) {
    if (to_utf8(path.filename()).starts_with(platform::nvrtc_builtins_prefix())) {
      platform::open_library(path);
    }
  }
}

template <class Function>
Function* function_in(void* library, const char* name) {
  void* symbol = platform::find_symbol(library, name);
  if (symbol == nullptr) fail("the NVRTC library has no function ", name);
  return reinterpret_cast<Function*>(symbol);
}

#define NVRTC(name) function_in<decltype(name)>(library_, #name)

class Program {
 public:
  Program(void* library, const std::string& text, const Sources& sources) : library_(library) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const Sources::File& file : sources.files) {
      names.push_back(file.name.c_str());
      texts.push_back(file.text.c_str());
    }
    destroy_ = NVRTC(nvrtcDestroyProgram);
    check(NVRTC(nvrtcCreateProgram)(&program_, text.c_str(), "kernel", std::ssize(names),
                                    texts.data(), names.data()));
  }
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  ~Program() { destroy_(&program_); }

  Compiler::Result compile(const std::string& kernel, const Names& options) {
    std::vector<const char*> words;
    for (const std::string& option : options) words.push_back(option.c_str());
    check(NVRTC(nvrtcAddNameExpression)(program_, kernel.c_str()));
    const nvrtcResult status =
        NVRTC(nvrtcCompileProgram)(program_, std::ssize(words), words.data());
    if (status == NVRTC_ERROR_OUT_OF_MEMORY || status == NVRTC_ERROR_BUILTIN_OPERATION_FAILURE) {
      check(status);  // no mistake in the source
    }

    std::string log = output(NVRTC(nvrtcGetProgramLogSize), NVRTC(nvrtcGetProgramLog));
    log.resize(log.find_last_not_of(std::string_view("\n \0", 3)) + 1);
    if (status != NVRTC_SUCCESS) {
      return {{}, log.empty() ? NVRTC(nvrtcGetErrorString)(status) : log};
    }
    const char* entry = nullptr;
    check(NVRTC(nvrtcGetLoweredName)(program_, kernel.c_str(), &entry));
    std::string image = output(NVRTC(nvrtcGetCUBINSize), NVRTC(nvrtcGetCUBIN));
    if (image.empty()) return {{}, "NVRTC made no cubin with these options"};
    return {Binary{entry, std::move(image)}, log};
  }

 private:
  void check(nvrtcResult status) const {
    if (status != NVRTC_SUCCESS) fail("NVRTC failed: ", NVRTC(nvrtcGetErrorString)(status));
  }

  std::string output(nvrtcResult (*get_size)(nvrtcProgram, size_t*),
                     nvrtcResult (*get)(nvrtcProgram, char*)) const {
    size_t size = 0;
    check(get_size(program_, &size));
    std::string bytes(size, '\0');
    if (size != 0) check(get(program_, bytes.data()));
    return bytes;
  }

  void* library_;
  decltype(nvrtcDestroyProgram)* destroy_ = nullptr;
  nvrtcProgram program_ = nullptr;
};

}  // namespace

Compiler::Compiler(const Path& library, const Path& plugin_folder) {
  const std::string name = platform::nvrtc_file_name(kCudaMajor);
  std::vector<Path> candidates{library};
  if (library.empty()) {
    candidates = search_folders(plugin_folder);
    for (Path& folder : candidates) folder /= name;
  }
  const auto found = std::ranges::find_if(candidates, is_file);
  if (found == candidates.end()) {
    absence_ = library.empty()
                   ? cat("needs NVRTC, and ", name, " was not found; install CUDA ", kCudaMajor,
                         " and set CUDA_HOME, or give the file as the plugin's option `nvrtc`")
                   : cat("needs NVRTC, and there is no file ", to_utf8(library));
    return;
  }
  path_ = std::filesystem::canonical(*found);
  // A library's first page holds its build id and the sizes of its parts.
  identity_ = hash_of({read_file(path_, 4096).value_or(""), cat(file_size(path_))});
}

void* Compiler::library() const {
  const std::scoped_lock lock(mutex_);
  if (library_ != nullptr) return library_;
  if (!absence_.empty()) fail(absence_);
  try {
    refuse_if_open_to_all(path_);
    open_builtins(path_.parent_path());
    library_ = platform::open_library(path_);
  } catch (const sdk::Error& error) {
    fail("NVRTC could not be loaded: ", error.what());
  }
  return library_;
}

Compiler::Result Compiler::compile(const std::string& program, const Sources& sources,
                                   const std::string& kernel, Names options) const {
  const Names headers = header_options(path_);
  options.insert(options.end(), headers.begin(), headers.end());
  options.emplace_back("--no-source-include");
  Result result = Program(library(), program, sources).compile(kernel, options);
  if (!result.binary && headers.empty() && result.log.find("\"cuda_") != std::string::npos) {
    fail("CUDA's headers were not found beside ", to_utf8(path_),
         " (pip has them in nvidia-cuda-runtime)\n", result.log);
  }
  return result;
}

}  // namespace aicf::jit
