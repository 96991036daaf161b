#include "variant.hpp"

#include <cuda.h>

#include <aicf/sdk/cuda.hpp>

#include "binding.hpp"
#include "tile_arguments.hpp"

namespace aicf::jit {
namespace {

using Kind = Argument::Kind;

template <class Function>
Function* driver_function(const char* name) {
  constexpr unsigned kOldestCuda = 12050;
  void* function = nullptr;
  sdk::check(cudaGetDriverEntryPointByVersion(name, &function, kOldestCuda, cudaEnableLegacyStream),
             "opening the CUDA driver");
  if (function == nullptr) fail("the CUDA driver is too old: it has no ", name);
  return reinterpret_cast<Function*>(function);
}

#define DRIVER(name) driver_function<decltype(name)>(#name)

std::string error_text(CUresult result) {
  const char* text = nullptr;
  DRIVER(cuGetErrorString)(result, &text);
  return text != nullptr ? text : cat("error ", result);
}

/// A kernel on the current device. Unloading it stalls every thread, so it lasts until shutdown.
class Module {
 public:
  Module(const Binary& binary, const Description& description)
      : module_(nullptr, DRIVER(cuModuleUnload)) {
    std::array<char, 800> log{};
    std::array options{CU_JIT_ERROR_LOG_BUFFER, CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES};
    std::array<void*, 2> values{log.data(), reinterpret_cast<void*>(log.size() - 1)};
    CUmodule module = nullptr;
    const CUresult loaded = DRIVER(cuModuleLoadDataEx)(
        &module, binary.image.c_str(), options.size(), options.data(), values.data());
    if (loaded != CUDA_SUCCESS) {
      const bool is_broken = loaded == CUDA_ERROR_INVALID_PTX || loaded == CUDA_ERROR_INVALID_IMAGE;
      throw sdk::Error(is_broken ? AICF_INVALID_ARGUMENT : AICF_ERROR,
                       cat("the driver cannot load ", description.source, ": ", error_text(loaded),
                           log[0] != '\0' ? "\n" : "", log.data()));
    }
    module_.reset(module);
    const CUresult found = DRIVER(cuModuleGetFunction)(&function_, module, binary.entry.c_str());
    if (found == CUDA_ERROR_NOT_FOUND) {
      reject(description.path, ":", description.kernel_line, ": ", description.source,
             " has no kernel named ", binary.entry);
    }
    if (found != CUDA_SUCCESS) fail("loading the kernel failed: ", error_text(found));
    check_parameters(description);
  }

  [[nodiscard]] CUfunction function() const { return function_; }

  /// Declines a launch shape that the kernel cannot have, and else makes room for it.
  void admit(const Binding& binding, const AicfDeviceInfo& device) const {
    const int64_t threads = binding.block[0] * binding.block[1] * binding.block[2];
    const int most_threads = attribute(CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
    if (threads > most_threads) {
      decline("its block has ", threads, " threads, and the kernel can have ", most_threads);
    }
    const auto room = static_cast<int>(device.shared_memory_per_block -
                                       attribute(CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES));
    if (std::cmp_greater(binding.shared_bytes, room)) {
      decline("shared_memory is ", binding.shared_bytes, ", and the kernel has room for ", room);
    }
    const CUresult result = DRIVER(cuFuncSetAttribute)(
        function_, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, room);
    if (result != CUDA_SUCCESS) fail("reserving shared memory failed: ", error_text(result));
  }

 private:
  [[nodiscard]] int attribute(CUfunction_attribute which) const {
    int value = 0;
    const CUresult result = DRIVER(cuFuncGetAttribute)(&value, which, function_);
    if (result != CUDA_SUCCESS) fail("loading the kernel failed: ", error_text(result));
    return value;
  }

  /// The op's attribute struct has any size that fits, since a kernel may know only its start.
  static size_t size_of(Kind kind, size_t parameter_size) {
    switch (kind) {
      case Kind::kI32:
      case Kind::kF32: return 4;
      case Kind::kSpan: return tile_argument_sizes().span;
      case Kind::kMatrix: return tile_argument_sizes().matrix;
      case Kind::kTmaLoad: return tile_argument_sizes().tma_load;
      case Kind::kTmaStore: return tile_argument_sizes().tma_store;
      case Kind::kAttributes: return std::min(parameter_size, sizeof(Slot));
      default: return 8;
    }
  }

  void check_parameters(const Description& description) {
    const auto describe = DRIVER(cuFuncGetParamInfo);
    for (size_t offset = 0, size = 0;
         describe(function_, sizes_.size(), &offset, &size) == CUDA_SUCCESS;) {
      sizes_.push_back(size);
    }
    const std::string place = cat(description.path, ":", description.arguments_line, ": ");
    if (sizes_.size() != description.arguments.size()) {
      reject(place, "there are ", description.arguments.size(), " arguments, but the kernel has ",
             sizes_.size(), " parameters");
    }
    for (size_t i = 0; i < sizes_.size(); ++i) {
      const Argument& argument = description.arguments[i];
      if (const size_t size = size_of(argument.kind, sizes_[i]); size != sizes_[i]) {
        reject(place, "'", argument.text, "' has ", size, " bytes, but parameter ", i + 1,
               " of the kernel has ", sizes_[i]);
      }
    }
  }

  std::unique_ptr<CUmod_st, decltype(&cuModuleUnload)> module_;
  CUfunction function_ = nullptr;
  std::vector<size_t> sizes_;
};

struct Launch : sdk::Prepared {
  Binding binding;
  std::shared_ptr<const Module> module;
  decltype(&cuLaunchKernel) enqueue = DRIVER(cuLaunchKernel);
};

void put_attributes(Slot& slot, const void* attributes) {
  slot = {};
  if (attributes == nullptr) return;
  uint32_t size = 0;
  std::memcpy(&size, attributes, sizeof size);
  std::memcpy(slot.bytes, attributes, std::min<size_t>(size, sizeof slot));
}

void put(Slot& slot, const Binding& binding, const BoundArgument& bound, void* data,
         const sdk::Call& call) {
  const int64_t integer = bound.varies ? binding.value_in(call, *bound.argument) : bound.value;
  const auto real = [&] {
    return bound.real ? bound.real->real(call) : static_cast<double>(integer);
  };
  const auto matrix = [&] {
    sdk::Matrix placed = bound.matrix;
    placed.data = data;
    return placed;
  };
  switch (bound.argument->kind) {
    case Kind::kI32: return slot.put(static_cast<int32_t>(integer));
    case Kind::kI64: return slot.put(integer);
    case Kind::kF32: return slot.put(static_cast<float>(real()));
    case Kind::kF64: return slot.put(real());
    case Kind::kSpan: return put_span(slot, data, bound.value, bound.stride);
    case Kind::kMatrix: return put_matrix(slot, matrix());
    case Kind::kTmaLoad: return put_tma_load(slot, matrix(), bound.tile);
    case Kind::kTmaStore: return put_tma_store(slot, matrix(), bound.value);
    case Kind::kPointer: return slot.put(data);
    case Kind::kWorkspace: return slot.put(call.workspace());
    case Kind::kAttributes: return put_attributes(slot, call.raw().attr);
  }
}

class JitVariant : public sdk::Variant {
 public:
  explicit JitVariant(std::unique_ptr<Kernel> kernel) : kernel_(std::move(kernel)) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& call) const override {
    Linkage linkage = linkage_of(call);
    std::string objection = kernel_->objection(call.device().compute_capability);
    if (!objection.empty()) return sdk::unsupported(std::move(objection));
    bind(kernel_->description(), kernel_->configuration(), std::move(linkage), call);
    return kernel_->description().priority;
  }

  [[nodiscard]] std::unique_ptr<sdk::Prepared> prepare(const sdk::Call& call) const override {
    auto launch = std::make_unique<Launch>();
    launch->binding =
        bind(kernel_->description(), kernel_->configuration(), linkage_of(call), call);
    launch->module = module_for(launch->binding.dtype, call.device());
    launch->module->admit(launch->binding, call.device());
    return launch;
  }

  [[nodiscard]] uint64_t query_workspace(const sdk::Call& call) const override {
    return call.prepared<Launch>().binding.workspace_bytes;
  }

  void launch(const sdk::Call& call) const override {
    const auto& launch = call.prepared<Launch>();
    const Binding& binding = launch.binding;
    const auto& arguments = binding.arguments;
    const auto& grid = binding.grid;
    const auto& block = binding.block;
    Slot slots[kMaxArguments];
    void* parameters[kMaxArguments];
    for (size_t i = 0; i < arguments.size(); ++i) {
      const int operand = arguments[i].argument->operand;
      const TensorDesc* tensor =
          operand < 0 ? nullptr : binding.linkage.tensor(kernel_->description(), operand, call);
      put(slots[i], binding, arguments[i], tensor != nullptr ? tensor->data : nullptr, call);
      parameters[i] = &slots[i];
    }
    const CUresult result =
        launch.enqueue(launch.module->function(), grid[0], grid[1], grid[2], block[0], block[1],
                       block[2], binding.shared_bytes, sdk::cuda_stream(call), parameters, nullptr);
    if (result != CUDA_SUCCESS) fail("the launch failed: ", error_text(result));
  }

 private:
  struct Loaded {
    std::shared_ptr<const Module> module;
    std::string mistake;  // which loading again would only repeat
  };

  [[nodiscard]] Linkage linkage_of(const sdk::Call& call) const {
    if (call.op() == nullptr) decline("needs a newer aicf, which tells it of the op");
    return kernel_->link_to(*call.op());
  }

  std::shared_ptr<const Module> module_for(AicfDtype dtype, const AicfDeviceInfo& device) const {
    const Binary& binary = kernel_->binary(dtype, device.compute_capability);
    const std::scoped_lock lock(mutex_);
    Loaded& loaded = loaded_[{dtype, device.device.index}];
    if (!loaded.mistake.empty()) reject(loaded.mistake);
    try {
      if (!loaded.module) loaded.module = std::make_shared<Module>(binary, kernel_->description());
    } catch (const sdk::Error& error) {
      if (error.status() == AICF_INVALID_ARGUMENT) loaded.mistake = error.what();
      throw;
    }
    return loaded.module;
  }

  std::unique_ptr<Kernel> kernel_;
  mutable std::mutex mutex_;
  mutable std::map<std::pair<AicfDtype, int32_t>, Loaded> loaded_;
};

class BrokenVariant : public sdk::Variant {
 public:
  explicit BrokenVariant(std::string mistake) : mistake_(std::move(mistake)) {}

  [[nodiscard]] sdk::Support supported(const sdk::Call& /*call*/) const override {
    return sdk::unsupported(mistake_);
  }
  void launch(const sdk::Call& /*call*/) const override { fail(mistake_); }

 private:
  std::string mistake_;
};

}  // namespace

void add_variant(sdk::Plugin& plugin, std::unique_ptr<Kernel> kernel) {
  sdk::VariantInfo info = kernel->description().info;
  info.name = kernel->configuration().variant_name;
  info.device = AICF_DEVICE_CUDA;
  info.flags |= AICF_VARIANT_HOST_STATE;
  info.fingerprint = kernel->fingerprint();
  plugin.add<JitVariant>(std::move(info), std::move(kernel));
}

void add_broken_variant(sdk::Plugin& plugin, const sdk::VariantInfo& info,
                        const std::string& mistake) {
  plugin.add<BrokenVariant>({.name = info.name,
                             .op = info.op.empty() ? "jit.unreadable" : info.op,
                             .device = AICF_DEVICE_CUDA,
                             .fingerprint = hash_of({mistake})},
                            mistake);
}

}  // namespace aicf::jit
