#include "compiler.hpp"

#include <cuda_runtime_api.h>
#include <nvrtc.h>

#include "platform.hpp"

namespace aicf::jit {
namespace {

constexpr int kCudaMajor = CUDART_VERSION / 1000;
constexpr auto kNvrtc = base::NvidiaLibrary::kNvrtc;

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

Compiler::Compiler(const Path& library, const AicfHost& host) : nvidia_(host) {
  try {
    if (!library.empty() && !is_file(library)) {
      fail("needs NVRTC, and there is no file ", to_utf8(library));
    }
    path_ = std::filesystem::canonical(
        library.empty() ? to_path(nvidia_.find(kNvrtc, kCudaMajor).path) : library);
  } catch (const sdk::Error& error) {
    absence_ = error.what();
    return;
  }
  // A library's first page holds its build id and the sizes of its parts.
  identity_ = hash_of({read_file(path_, 4096).value_or(""), cat(file_size(path_))});
}

void* Compiler::library() const {
  const std::scoped_lock lock(mutex_);
  if (library_ != nullptr) return library_;
  if (!absence_.empty()) fail(absence_);
  try {
    refuse_if_open_to_all(path_);
    library_ = nvidia_.open(kNvrtc, to_utf8(path_).c_str());
  } catch (const sdk::Error& error) {
    fail(error.what());  // and not with a status that would blame the kernel
  }
  return library_;
}

Compiler::Result Compiler::compile(const std::string& program, const Sources& sources,
                                   const std::string& kernel, Names options) const {
  const Path headers = base::cuda_headers_beside(path_);
  if (!headers.empty()) {
    options.insert(options.end(), {"-I" + to_utf8(headers), "-I" + to_utf8(headers / "cccl")});
  }
  options.emplace_back("--no-source-include");
  Result result = Program(library(), program, sources).compile(kernel, options);
  if (!result.binary && headers.empty() && result.log.find("\"cuda_") != std::string::npos) {
    fail("CUDA's headers were not found beside ", to_utf8(path_), " (pip has them in ",
         base::pip_package("cuda-runtime", kCudaMajor), ")\n", result.log);
  }
  return result;
}

}  // namespace aicf::jit
