#include "platform/cuda/driver.hpp"

#include <aicf/base/error.hpp>
#include <atomic>

#include "platform/process.hpp"
#include "platform/system.hpp"

namespace aicf::platform::cuda {
namespace {

constexpr Result kNotInitialised = 3;
constexpr Result kNoDevice = 100;
constexpr const char* kForked =
    "CUDA was in use before this process was forked, and cannot be used in a forked child; "
    "start the process afresh (in Python, with the 'spawn' method)";

std::atomic<uint32_t> opened_in_generation = 0;

class Library {
 public:
  Library() : handle_(open_cuda_driver()) {
    Result (*init)(unsigned flags) = nullptr;
    if (handle_ == nullptr) {
      failure_ = "the NVIDIA driver is not installed";
    } else if (!find(init, "cuInit") || !find_table()) {
      failure_ = "the NVIDIA driver is too old: aicf needs one for CUDA 12 or later";
      is_faulty_ = true;
    } else if (const Result result = init(0); result == kSuccess) {
      opened_in_generation = generation();
      Result (*get_version)(int* version) = nullptr;
      if (find(get_version, "cuDriverGetVersion")) get_version(&version_);
    } else if (result == kNoDevice) {
      failure_ = "the NVIDIA driver found no GPU";
    } else {
      failure_ = "the NVIDIA driver did not start: " + describe(result);
      is_faulty_ = true;
      if (result == kNotInitialised) failure_ += std::string("; perhaps ") + kForked;
    }
  }

  template <class Function>
  bool find(Function*& function, const char* name) const {
    function = reinterpret_cast<Function*>(symbol(name));
    return function != nullptr;
  }

  [[nodiscard]] void* symbol(const char* name) const {
    return handle_ != nullptr ? platform::find_symbol(handle_, name) : nullptr;
  }

  [[nodiscard]] std::string describe(Result result) const {
    const auto text_from = [&](const char* entry_point) {
      Result (*get)(Result, const char**) = nullptr;
      const char* text = nullptr;
      return std::string(find(get, entry_point) && get(result, &text) == kSuccess ? text : "");
    };
    const std::string name = text_from("cuGetErrorName");
    if (name.empty()) return "CUDA error " + std::to_string(result);
    return name + " (" + text_from("cuGetErrorString") + ")";
  }

  [[nodiscard]] const std::string& failure() const { return failure_; }
  [[nodiscard]] bool is_faulty() const { return is_faulty_; }
  [[nodiscard]] int version() const { return version_; }
  [[nodiscard]] const Driver& table() const { return table_; }

 private:
  bool find_table() {
    if (!find(table_.stream_get_green_context, "cuStreamGetGreenCtx")) {  // none before CUDA 12.4
      table_.stream_get_green_context = [](Stream, Handle*) { return kSuccess; };
    }
    return find(table_.get_current_context, "cuCtxGetCurrent") &&
           find(table_.set_current_context, "cuCtxSetCurrent") &&
           find(table_.get_context_id, "cuCtxGetId") &&
           find(table_.record_event, "cuEventRecord") &&
           find(table_.stream_is_capturing, "cuStreamIsCapturing") &&
           find(table_.stream_get_id, "cuStreamGetId") &&
           find(table_.exchange_capture_mode, "cuThreadExchangeStreamCaptureMode") &&
           find(table_.allocate, "cuMemAlloc_v2") && find(table_.free, "cuMemFree_v2");
  }

  void* handle_;
  Driver table_{};
  int version_ = 0;  // 1000 * major + 10 * minor
  std::string failure_;
  bool is_faulty_ = false;
};

const Library& library() {
  static const auto* const opened = new Library;  // never destroyed: threads may outlive `exit`
  return *opened;
}

}  // namespace

std::string unavailable_reason() {
  if (!library().failure().empty()) return library().failure();
  return is_inherited() ? kForked : "";
}

bool is_faulty() { return library().is_faulty(); }

std::string why_too_old_for(int runtime_major) {
  const int driver_major = library().version() / 1000;
  if (driver_major == 0 || runtime_major <= driver_major) return "";
  const std::string needed = "CUDA " + std::to_string(runtime_major);
  return "it was built with " + needed + ", and the NVIDIA driver is too old, for CUDA " +
         version() + "; update the driver to one for " + needed + ", or rebuild with CUDA " +
         std::to_string(driver_major);
}

std::string version() {
  const int number = library().version();
  return std::to_string(number / 1000) + "." + std::to_string(number % 1000 / 10);
}

bool is_open() { return opened_in_generation == generation(); }

bool is_inherited() { return opened_in_generation != 0 && !is_open(); }

const Driver& driver() {
  const Driver& table = library().table();
  if (!is_open()) throw base::Error(AICF_ERROR, "no GPU can be used: " + unavailable_reason());
  return table;
}

void* find_symbol(const char* name) { return library().symbol(name); }

void* symbol(const char* name) {
  driver();
  if (void* found = find_symbol(name)) return found;
  throw base::Error(AICF_ERROR, std::string("the NVIDIA driver is too old: it lacks ") + name);
}

std::string describe(Result result) { return library().describe(result); }

void check(Result result, const char* doing) {
  if (result == kSuccess) return;
  throw base::Error(AICF_ERROR, std::string(doing) + " failed: " + describe(result));
}

}  // namespace aicf::platform::cuda
