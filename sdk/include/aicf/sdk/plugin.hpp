// Turns C++ classes into the ABI's variants, and a function that lists them into a plugin:
//
//   struct Relu : aicf::sdk::Variant { ... supported ... launch ... };
//
//   void define(aicf::sdk::Plugin& plugin) { plugin.add<Relu>({.name = "relu", .op = "relu"}); }
//   AICF_DEFINE_PLUGIN("mine", "My kernels", define)
#pragma once

#include <aicf/abi.h>

#include <aicf/sdk/call.hpp>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

// The major version of the CUDA runtime that the plugin links, or 0. aicf_add_plugin() defines it.
#ifndef AICF_CUDA_MAJOR
#define AICF_CUDA_MAJOR 0
#endif

namespace aicf::sdk {

/// The flags of a GPU variant that only launches kernels, and keeps nothing on the device.
constexpr uint32_t kNoDeviceState = AICF_VARIANT_HOST_STATE | AICF_VARIANT_HOST_INSTANCE;

/// The answer of `supported`: return a priority, or `unsupported("the reason")`.
struct Support {
  Support(AicfPriority value) : priority(value) {}
  AicfPriority priority;
  std::string reason;
};

inline Support unsupported(std::string reason) {
  Support support(AICF_UNSUPPORTED);
  support.reason = std::move(reason);
  return support;
}

/// One way to compute one op. Each function follows the rules of its namesake in AicfKernelVariant,
/// and reports failure by throwing.
class Variant {
 public:
  virtual ~Variant() = default;
  [[nodiscard]] virtual Support supported(const Call& call) const = 0;
  [[nodiscard]] virtual std::unique_ptr<Prepared> prepare(const Call& /*call*/) const { return {}; }
  [[nodiscard]] virtual uint64_t query_workspace(const Call& /*call*/) const { return 0; }
  virtual void launch(const Call& call) const = 0;
};

/// What a variant says of itself. AicfKernelVariant describes each field.
struct VariantInfo {
  std::string name;
  std::string op;
  AicfDeviceKind device = AICF_DEVICE_CPU;
  uint32_t flags = 0;
  std::string understands{};
  AicfPrecision precision = AICF_PRECISION_FULL;
  std::vector<std::string> samples{};
  std::string fingerprint{};
  uint32_t op_version = 1;
  uint32_t tactics = 1;
};

namespace detail {

/// Owns a Variant and the C descriptor that points at it.
class VariantAdapter {
 public:
  VariantAdapter(VariantInfo info, std::unique_ptr<Variant> variant)
      : info_(std::move(info)), variant_(std::move(variant)) {
    for (const std::string& sample : info_.samples) samples_.push_back(sample.c_str());
    descriptor_ = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                   .flags = info_.flags,
                   .name = info_.name.c_str(),
                   .op = info_.op.c_str(),
                   .op_version = info_.op_version,
                   .device_kind = info_.device,
                   .precision = info_.precision,
                   .num_samples = static_cast<uint32_t>(samples_.size()),
                   .samples = samples_.data(),
                   .understands = info_.understands.c_str(),
                   .fingerprint = info_.fingerprint.c_str(),
                   .user_data = variant_.get(),
                   .supported = supported,
                   .prepare = prepare,
                   .release = release,
                   .query_workspace = query_workspace,
                   .launch = launch,
                   .num_tactics = info_.tactics};
  }

  [[nodiscard]] const KernelVariant* descriptor() const { return &descriptor_; }

 private:
  template <class Body>
  static Status with_variant(void* self, const AicfCall* call, Body&& body) {
    return guarded(call->message, call->message_size,
                   [&] { body(*static_cast<const Variant*>(self), Call(*call)); });
  }

  static AicfPriority AICF_CALL supported(void* self, const AicfCall* raw) {
    AicfPriority priority = AICF_UNSUPPORTED;
    with_variant(self, raw, [&](const Variant& variant, const Call& call) {
      const Support support = variant.supported(call);
      write_message(raw->message, raw->message_size, support.reason);
      priority = support.priority;
    });
    return priority;
  }

  static Status AICF_CALL prepare(void* self, const AicfCall* raw, void** state) {
    return with_variant(self, raw, [&](const Variant& variant, const Call& call) {
      *state = variant.prepare(call).release();
    });
  }

  static void AICF_CALL release(void* /*self*/, void* state) {
    delete static_cast<Prepared*>(state);
  }

  static uint64_t AICF_CALL query_workspace(void* self, const AicfCall* raw) {
    uint64_t bytes = UINT64_MAX;  // after a throw: more than any cap, so the host passes it over
    with_variant(self, raw, [&](const Variant& variant, const Call& call) {
      bytes = variant.query_workspace(call);
    });
    return bytes;
  }

  static Status AICF_CALL launch(void* self, const AicfCall* raw) {
    return with_variant(self, raw,
                        [](const Variant& variant, const Call& call) { variant.launch(call); });
  }

  VariantInfo info_;
  std::unique_ptr<Variant> variant_;
  std::vector<const char*> samples_;
  KernelVariant descriptor_{};
};

}  // namespace detail

/// One instance of a plugin, while its `define` function fills it and until shutdown.
class Plugin {
 public:
  /// Adds a variant of class `V`, constructed from `arguments`.
  template <class V, class... Arguments>
  void add(VariantInfo info, Arguments&&... arguments) {
    adapters_.push_back(std::make_unique<detail::VariantAdapter>(
        std::move(info), std::make_unique<V>(std::forward<Arguments>(arguments)...)));
    variants_.push_back(adapters_.back()->descriptor());
  }

  /// Adds an op. The instance keeps the descriptor alive.
  void add_op(std::shared_ptr<const AicfOpDesc> op) {
    ops_.push_back(op.get());
    owned_ops_.push_back(std::move(op));
  }

  /// Options, folders and services. Valid until shutdown.
  [[nodiscard]] const AicfHost& host() const { return *host_; }

  /// The ops that the host itself defines. None under a host of ABI 1.0.
  [[nodiscard]] std::span<const AicfOpDesc* const> builtin_ops() const {
    const auto* table =
        static_cast<const AicfBuiltinOps*>(host_->get_extension(host_->self, AICF_EXTENSION_OPS));
    if (table == nullptr) return {};
    return {table->ops, table->num_ops};
  }

  /// The descriptor of a plugin whose instances `Define` fills. Both strings must be static.
  template <void (*Define)(Plugin&), int CudaMajor = AICF_CUDA_MAJOR>
  static constexpr AicfPlugin describe(const char* name, const char* description) {
    return {AICF_PLUGIN_SIZE, AICF_ABI_MAJOR, AICF_ABI_MINOR, name,
            description,      init<Define>,   shutdown,       get_extension<CudaMajor>};
  }

 private:
  explicit Plugin(const AicfHost* host) : host_(host) {}

  template <void (*Define)(Plugin&)>
  static Status AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                               uint64_t message_size) {
    return guarded(message, message_size, [&] {
      std::unique_ptr<Plugin> plugin(new Plugin(host));
      Define(*plugin);
      plugin->instance_ = {.struct_size = AICF_INSTANCE_SIZE,
                           .num_variants = static_cast<uint32_t>(plugin->variants_.size()),
                           .variants = plugin->variants_.data(),
                           .ops = plugin->ops_.data(),
                           .user_data = plugin.get(),
                           .num_ops = static_cast<uint32_t>(plugin->ops_.size())};
      *instance = &plugin.release()->instance_;
    });
  }

  static void AICF_CALL shutdown(const AicfInstance* instance) {
    delete static_cast<Plugin*>(instance->user_data);
  }

  template <int CudaMajor>
  static const void* AICF_CALL get_extension(const AicfInstance* /*instance*/, const char* name) {
    static constexpr AicfCudaRuntime kRuntime{AICF_CUDA_RUNTIME_SIZE, CudaMajor};
    const bool has_it = CudaMajor != 0 && std::string_view(name) == AICF_EXTENSION_CUDA_RUNTIME;
    return has_it ? &kRuntime : nullptr;
  }

  const AicfHost* host_;
  std::vector<std::unique_ptr<detail::VariantAdapter>> adapters_;
  std::vector<std::shared_ptr<const AicfOpDesc>> owned_ops_;
  std::vector<const KernelVariant*> variants_;
  std::vector<const AicfOpDesc*> ops_;
  AicfInstance instance_{};
};

}  // namespace aicf::sdk

/// Defines the library's entry point. `define` is a `void(aicf::sdk::Plugin&)`.
#define AICF_DEFINE_PLUGIN(name, description, define)           \
  const AicfPlugin* AICF_CALL aicf_plugin_entry() {             \
    static constexpr AicfPlugin descriptor =                    \
        aicf::sdk::Plugin::describe<define>(name, description); \
    return &descriptor;                                         \
  }
