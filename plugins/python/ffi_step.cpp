// Functions of tvm-ffi modules, called through the libtvm_ffi that the script's Python uses. These
// structs are of its stable C ABI.
#include <deque>

#include "steps.hpp"

namespace aicf::script {
namespace {

constexpr int32_t kFfiNone = 0;
constexpr int32_t kFfiInt = 1;
constexpr int32_t kFfiBool = 2;
constexpr int32_t kFfiFloat = 3;
constexpr int32_t kFfiText = 8;
constexpr int32_t kFfiFirstObject = 64;
constexpr int32_t kFfiTensor = 70;

struct Any {  // TVMFFIAny
  int32_t type = kFfiNone;
  uint32_t padding = 0;
  uint64_t bits = 0;

  static Any of(int32_t type, const void* pointer) {
    return {type, 0, reinterpret_cast<uint64_t>(pointer)};
  }
  [[nodiscard]] void* object() const { return std::bit_cast<void*>(bits); }
};

struct ByteArray {  // TVMFFIByteArray
  const char* data;
  size_t size;
};

struct ErrorObject {  // a TVMFFIObject, and the start of its TVMFFIErrorCell
  std::array<uint64_t, 3> header;
  ByteArray kind;
  ByteArray message;
};

struct ManagedTensor {  // DLManagedTensor
  void* data;
  int32_t device_type;
  int32_t device_index;
  int32_t rank;
  uint32_t dtype;  // the code, the bits and the lanes
  const int64_t* shape;
  const int64_t* strides;
  uint64_t byte_offset = 0;
  void* manager = nullptr;
  void* deleter = nullptr;
};

class FfiCall {
 public:
  FfiCall(const Json& step, const AicfDeviceInfo& device)
      : library_(open_runtime(step.at("runtime"))),
        device_type_(device.device.kind == AICF_DEVICE_CUDA ? 2 : 1),
        device_index_(device.device.index) {
    const std::string file = step.at("library");
    const std::string name = step.at("function");
    const Any module = call_global("ffi.ModuleLoadFromFile", {Any::of(kFfiText, file.c_str())});
    call_global("ffi.ModuleGlobalsAdd", {module});  // which keeps it for good
    const Any function = call_global("ffi.ModuleGetFunction",
                                     {module, Any::of(kFfiText, name.c_str()), {kFfiBool, 0, 1}});
    release_(module.object());
    function_.reset(function.object(), release_);
    for (const Json& given : step.at("arguments")) add_argument(given);
  }

  void operator()(const sdk::Call& call) const {
    std::vector<Any> arguments = arguments_;
    std::vector<ManagedTensor> views;
    views.reserve(tensors_.size());
    std::vector<std::shared_ptr<void>> objects;
    for (const Tensor& tensor : tensors_) {
      views.push_back({tensor.start.in(call), device_type_, device_index_,
                       static_cast<int32_t>(tensor.shape.size()), tensor.dtype, tensor.shape.data(),
                       tensor.strides.data()});
      void* object = nullptr;
      check(wrap_(&views.back(), 0, 0, &object));
      objects.emplace_back(object, release_);
      arguments[tensor.place] = Any::of(kFfiTensor, object);
    }
    Stream earlier = nullptr;
    check(set_stream_(device_type_, device_index_, call.stream(), &earlier));
    Any result;
    const int status =
        call_(function_.get(), arguments.data(), static_cast<int32_t>(arguments.size()), &result);
    set_stream_(device_type_, device_index_, earlier, nullptr);
    check(status);
    if (result.type >= kFfiFirstObject) release_(result.object());
  }

 private:
  struct Tensor {
    size_t place;
    Pointer start;
    uint32_t dtype;
    std::vector<int64_t> shape;
    std::vector<int64_t> strides;
  };

  /// libtvm_ffi comes first. The others, such as TVM's runtime, register what a module needs.
  static void* open_runtime(const Json& files) {
    void* first = open_library(files.at(0), RTLD_GLOBAL);
    for (const Json& file : files) open_library(file, RTLD_GLOBAL);
    return first;
  }

  void check(int status) const {
    if (status == 0) return;
    void* object = nullptr;
    take_error_(&object);
    if (object == nullptr) throw base::Error(AICF_ERROR, "the function failed");
    const std::shared_ptr<void> owner(object, release_);
    const auto& error = *static_cast<const ErrorObject*>(object);
    throw base::Error(AICF_ERROR, cat(Bytes(error.kind.data, error.kind.size), ": ",
                                      Bytes(error.message.data, error.message.size)));
  }

  Any call_global(Bytes name, std::vector<Any> arguments) const {
    const ByteArray key{name.data(), name.size()};
    void* function = nullptr;
    check(find_global_(&key, &function));
    if (function == nullptr) throw base::Error(AICF_ERROR, cat("this tvm-ffi has no ", name));
    const std::shared_ptr<void> owner(function, release_);
    Any result;
    check(call_(function, arguments.data(), static_cast<int32_t>(arguments.size()), &result));
    return result;
  }

  void add_argument(const Json& given) {
    Any& argument = arguments_.emplace_back();
    if (given.is_boolean()) {
      argument = {kFfiBool, 0, given.get<bool>()};
    } else if (given.is_number_integer()) {
      argument = {kFfiInt, 0, given.get<uint64_t>()};
    } else if (given.is_string()) {
      argument = Any::of(kFfiText, texts_->emplace_back(given.get<std::string>()).c_str());
    } else if (given.contains("bits")) {
      argument = {kFfiFloat, 0, given["bits"]};
    } else if (!given.is_null()) {
      tensors_.push_back({arguments_.size() - 1, Pointer(given.at("pointer")), given.at("dtype"),
                          given.at("shape"), given.at("strides")});
    }
  }

  void* library_;
  Import<const ByteArray*, void**> find_global_{library_, "TVMFFIFunctionGetGlobal"};
  Import<void*, Any*, int32_t, Any*> call_{library_, "TVMFFIFunctionCall"};
  Import<void*> release_{library_, "TVMFFIObjectDecRef"};
  Import<ManagedTensor*, int32_t, int32_t, void**> wrap_{library_, "TVMFFITensorFromDLPack"};
  Import<int32_t, int32_t, Stream, Stream*> set_stream_{library_, "TVMFFIEnvSetStream"};
  void (*take_error_)(void**) =
      reinterpret_cast<void (*)(void**)>(dlsym(library_, "TVMFFIErrorMoveFromRaised"));
  int32_t device_type_;
  int32_t device_index_;
  std::shared_ptr<void> function_;
  std::vector<Any> arguments_;
  std::vector<Tensor> tensors_;
  std::shared_ptr<std::deque<std::string>> texts_ = std::make_shared<std::deque<std::string>>();
};

}  // namespace

Step ffi_step(const Json& step, const AicfDeviceInfo& device) { return FfiCall(step, device); }

}  // namespace aicf::script
