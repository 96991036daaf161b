// The driver is declared here, so that the plugin builds where there is no CUDA toolkit.
#include "steps.hpp"

namespace aicf::script {
namespace {

constexpr int kStaticSharedBytes = 1;       // CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES
constexpr int kMostDynamicSharedBytes = 8;  // CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
constexpr int kPromoteTo128Bytes = 2;       // CU_TENSOR_MAP_L2_PROMOTION_L2_128B

struct LaunchAttribute {  // CUlaunchAttribute
  int id;
  alignas(8) std::array<unsigned, 16> value;
};

struct LaunchConfig {  // CUlaunchConfig
  std::array<unsigned, 3> grid;
  std::array<unsigned, 3> block;
  unsigned shared_bytes;
  Stream stream;
  const LaunchAttribute* attributes;
  unsigned attribute_count;
};

struct Driver {
  static const Driver& get() {
    static const Driver driver;
    return driver;
  }

  void check(int result, const char* doing) const {
    if (result == 0) return;
    const char* text = nullptr;
    error_text(result, &text);
    throw base::Error(AICF_ERROR,
                      cat(doing, " failed: ", text != nullptr ? text : "unknown error"));
  }

  void* library = open_library("libcuda.so.1");
  Import<int, const char**> error_text{library, "cuGetErrorString"};
  Import<void**, const void*> load{library, "cuModuleLoadData"};
  Import<void*> unload{library, "cuModuleUnload"};
  Import<void**, void*, const char*> find{library, "cuModuleGetFunction"};
  Import<int*, int, void*> get_attribute{library, "cuFuncGetAttribute"};
  Import<void*, int, int> set_attribute{library, "cuFuncSetAttribute"};
  Import<const LaunchConfig*, void*, void**, void**> launch{library, "cuLaunchKernelEx"};
  Import<void*, unsigned char, size_t, Stream> fill{library, "cuMemsetD8Async"};
  Import<void*, int, uint32_t, void*, const uint64_t*, const uint64_t*, const uint32_t*,
         const uint32_t*, int, int, int, int>
      encode_map{library, "cuTensorMapEncodeTiled"};
};

/// Its lists have the innermost dimension first.
class TensorMap {
 public:
  explicit TensorMap(const Json& map)
      : type_(map.at("type")),
        swizzle_(map.at("swizzle")),
        fill_(map.at("fill")),
        shape_(map.at("shape").get<std::vector<uint64_t>>()),
        strides_(map.at("strides").get<std::vector<uint64_t>>()),
        box_(map.at("box").get<std::vector<uint32_t>>()) {}

  void encode(void* map, void* data) const {
    constexpr std::array<uint32_t, 5> kEveryElement{1, 1, 1, 1, 1};
    const Driver& driver = Driver::get();
    driver.check(driver.encode_map(map, type_, static_cast<uint32_t>(shape_.size()), data,
                                   shape_.data(), strides_.data(), box_.data(),
                                   kEveryElement.data(), 0, swizzle_, kPromoteTo128Bytes, fill_),
                 "making a tensor descriptor");
  }

 private:
  int type_;
  int swizzle_;
  int fill_;
  std::vector<uint64_t> shape_;
  std::vector<uint64_t> strides_;  // in bytes, from the second dimension on
  std::vector<uint32_t> box_;
};

class KernelLaunch {
 public:
  KernelLaunch(const Json& step, void* function)
      : function_(function),
        config_{step.at("grid"), {step.at("threads"), 1, 1}, step.at("shared"), {}, {}, 0} {
    for (const Json& attribute : step.at("attributes")) {
      LaunchAttribute& added = attributes_.emplace_back(LaunchAttribute{attribute.at(0), {}});
      for (size_t i = 1; i < attribute.size(); ++i) added.value.at(i - 1) = attribute[i];
    }
    for (const Json& given : step.at("arguments")) {
      Argument& argument = arguments_.emplace_back();
      argument.bits = given.value("bits", uint64_t{0});
      if (given.contains("pointer")) argument.pointer.emplace(given["pointer"]);
      if (given.contains("map")) argument.map.emplace(given["map"]);
    }
    if (arguments_.size() > kMostArguments) {
      throw base::Error(AICF_NOT_IMPLEMENTED, cat("it has over ", kMostArguments, " arguments"));
    }
  }

  void operator()(const sdk::Call& call) const {
    struct alignas(128) Slot {
      std::array<uint64_t, 16> words;  // as large as a tensor map
    };
    std::array<Slot, kMostArguments> slots;
    std::array<void*, kMostArguments> parameters;
    for (size_t i = 0; i < arguments_.size(); ++i) {
      const auto& [bits, pointer, map] = arguments_[i];
      void* data = pointer ? pointer->in(call) : nullptr;
      slots[i].words[0] = pointer ? reinterpret_cast<uint64_t>(data) : bits;
      if (map) map->encode(&slots[i], data);
      parameters[i] = &slots[i];
    }
    LaunchConfig config = config_;
    config.stream = call.stream();
    config.attributes = attributes_.data();
    config.attribute_count = static_cast<unsigned>(attributes_.size());
    const Driver& driver = Driver::get();
    driver.check(driver.launch(&config, function_, parameters.data(), nullptr), "the launch");
  }

 private:
  static constexpr size_t kMostArguments = 128;

  struct Argument {
    uint64_t bits = 0;
    std::optional<Pointer> pointer;
    std::optional<TensorMap> map;
  };

  void* function_;
  LaunchConfig config_;
  std::vector<LaunchAttribute> attributes_;
  std::vector<Argument> arguments_;
};

}  // namespace

void* Modules::function(const std::string& cubin, const std::string& name,
                        const AicfDeviceInfo& device) {
  const std::scoped_lock lock(mutex_);
  Loaded& loaded = loaded_[{hash_of(cubin), device.device.index}];
  if (loaded.function != nullptr) return loaded.function;
  const Driver& driver = Driver::get();
  void* module = nullptr;
  driver.check(driver.load(&module, cubin.data()), "loading the kernel");
  loaded.module.reset(module, driver.unload);
  void* function = nullptr;
  int used = 0;
  driver.check(driver.find(&function, module, name.c_str()), "finding the kernel");
  driver.check(driver.get_attribute(&used, kStaticSharedBytes, function), "loading the kernel");
  driver.check(driver.set_attribute(function, kMostDynamicSharedBytes,
                                    static_cast<int>(device.shared_memory_per_block) - used),
               "reserving shared memory");
  return loaded.function = function;
}

Step kernel_step(const Json& step, void* function) { return KernelLaunch(step, function); }

Step zeroing_step(const Json& step, const AicfDeviceInfo& device) {
  const Pointer start(step.at("zero"));
  const size_t size = step.at("size");
  if (device.device.kind == AICF_DEVICE_CPU) {
    return [=](const sdk::Call& call) { std::memset(start.in(call), 0, size); };
  }
  return [=, driver = &Driver::get()](const sdk::Call& call) {
    driver->check(driver->fill(start.in(call), 0, size, call.stream()), "zeroing");
  };
}

}  // namespace aicf::script
