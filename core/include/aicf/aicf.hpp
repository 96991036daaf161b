// libaicf for C++: a header-only layer over <aicf/aicf.h>, which has each function's full rules.
//
//   aicf::Context context;
//   aicf::Tensor a(a_data, AICF_BF16, {m, k}, aicf::cuda());
//   aicf::Tensor w(w_data, AICF_BF16, {n, k}, aicf::cuda());
//   aicf::Tensor y(y_data, AICF_BF16, {m, n}, aicf::cuda());
//   context.run("gemm", {a, w.transposed()}, {y}, {.stream = stream});
#pragma once

#include <aicf/aicf.h>
#include <aicf/builtin_ops.h>

#include <aicf/op_description.hpp>
#include <aicf/tensor.hpp>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace aicf {

using Log = std::function<void(AicfLogLevel level, std::string_view text)>;

struct ContextOptions {
  std::string manifest{};
  std::string cache_dir{};
  std::vector<std::string> plugin_files{};
  std::vector<const AicfPlugin*> plugins{};
  bool ignore_environment = false;
  uint64_t workspace_limit = 0;
  const AicfAllocator* allocator = nullptr;
  AicfDeterminism determinism = AICF_DETERMINISM_OFF;
  bool live = false;
  bool watch = false;
  Log log{};  // what it throws is ignored
};

struct CallOptions {
  const void* attr = nullptr;
  Stream stream = nullptr;
  const char* variant = nullptr;
  uint64_t constant_inputs = 0;
};

struct InferredOutput {
  AicfDtype dtype = AICF_DTYPE_NONE;
  std::vector<int64_t> shape{};
};

struct VariantInfo {
  std::string id;
  std::string op;
  AicfDeviceKind device_kind;
  uint32_t flags;
  bool enabled;
  bool chosen;         // from `explain` alone
  std::string reason;  // from `explain` alone
  uint64_t calls;
  uint64_t failures;
};

namespace detail {

inline void check(Status status) {
  if (status != AICF_OK) throw Error(status, aicf_last_error());
}

inline AicfRequest request(const char* op, const Operands& inputs, const Operands& outputs,
                           const CallOptions& options) {
  return {
      AICF_REQUEST_SIZE, op,           inputs.data(),  outputs.data(),  inputs.size(),
      outputs.size(),    options.attr, options.stream, options.variant, options.constant_inputs};
}

/// Gathers what a C callback reports, and keeps exceptions out of the library.
template <class Item>
struct Gathered {
  std::vector<Item> items;
  std::exception_ptr failure;

  template <class Make>
  static void add(void* self, Make&& make) noexcept {
    auto& gathered = *static_cast<Gathered*>(self);
    try {
      gathered.items.push_back(make());
    } catch (...) {
      gathered.failure = std::current_exception();
    }
  }

  std::vector<Item> take(Status status) {
    check(status);
    if (failure) std::rethrow_exception(failure);
    return std::move(items);
  }
};

inline void AICF_CALL gather_variant(void* self, const AicfVariantInfo* info) {
  Gathered<VariantInfo>::add(self, [&] {
    return VariantInfo{info->id,     info->op,           info->device_kind,
                       info->flags,  info->enabled != 0, info->chosen != 0,
                       info->reason, info->calls,        info->failures};
  });
}

inline void AICF_CALL gather_output(void* self, uint32_t /*output*/, AicfDtype dtype, int32_t ndim,
                                    const int64_t* shape) {
  Gathered<InferredOutput>::add(
      self, [&] { return InferredOutput{dtype, std::vector<int64_t>(shape, shape + ndim)}; });
}

inline void AICF_CALL gather_op(void* self, const AicfOpDesc* op) {
  Gathered<OpDescription>::add(self, [&] { return OpDescription(*op); });
}

inline void AICF_CALL call_log(void* log, AicfLogLevel level, const char* text) noexcept {
  try {
    (*static_cast<const Log*>(log))(level, text);
  } catch (...) {  // NOLINT(bugprone-empty-catch): there is nowhere left to report it
  }
}

inline uint32_t flags_of(const ContextOptions& options) {
  return static_cast<uint32_t>((options.ignore_environment ? AICF_CONTEXT_IGNORE_ENVIRONMENT : 0) |
                               (options.live ? AICF_CONTEXT_LIVE : 0) |
                               (options.watch ? AICF_CONTEXT_WATCH : 0));
}

}  // namespace detail

/// The variants that a context had loaded when it was asked, in the order of their ids.
class KernelRegistry {
 public:
  explicit KernelRegistry(std::vector<VariantInfo> variants) : variants_(std::move(variants)) {}

  [[nodiscard]] auto begin() const { return variants_.begin(); }
  [[nodiscard]] auto end() const { return variants_.end(); }
  [[nodiscard]] size_t size() const { return variants_.size(); }

  /// Null if there is no such variant.
  [[nodiscard]] const VariantInfo* find(std::string_view id) const {
    for (const VariantInfo& variant : variants_) {
      if (variant.id == id) return &variant;
    }
    return nullptr;
  }

 private:
  std::vector<VariantInfo> variants_;
};

/// One variant prepared for one problem, for callers that supply the workspace.
class Plan {
 public:
  [[nodiscard]] const char* variant() const { return aicf_plan_variant(handle()); }
  [[nodiscard]] uint64_t workspace_size() const { return aicf_plan_workspace_size(handle()); }

  void launch(const Operands& inputs, const Operands& outputs, const CallOptions& options = {},
              void* workspace = nullptr, uint64_t workspace_size = 0) const {
    const AicfRequest request = detail::request(op_.c_str(), inputs, outputs, options);
    detail::check(aicf_plan_launch(handle(), &request, workspace, workspace_size));
  }

  [[nodiscard]] AicfPlan* handle() const { return plan_.get(); }

 private:
  friend class Context;
  struct Release {
    void operator()(AicfPlan* plan) const { aicf_plan_release(plan); }
  };

  Plan(AicfContext* context, const AicfRequest& request) {
    AicfPlan* plan = nullptr;
    detail::check(aicf_plan_create(context, &request, &plan));
    plan_.reset(plan);
    op_ = request.op;
  }

  std::unique_ptr<AicfPlan, Release> plan_;
  std::string op_;
};

/// Every function may be called from several threads at once, and throws aicf::Error.
class Context {
 public:
  explicit Context(const ContextOptions& options = {}) {
    std::vector<const char*> files;
    files.reserve(options.plugin_files.size());
    for (const std::string& file : options.plugin_files) files.push_back(file.c_str());
    auto log = options.log ? std::make_unique<Log>(options.log) : nullptr;
    const AicfContextOptions raw{AICF_CONTEXT_OPTIONS_SIZE,
                                 detail::flags_of(options),
                                 options.manifest.empty() ? nullptr : options.manifest.c_str(),
                                 options.cache_dir.empty() ? nullptr : options.cache_dir.c_str(),
                                 files.data(),
                                 options.plugins.data(),
                                 static_cast<uint32_t>(files.size()),
                                 static_cast<uint32_t>(options.plugins.size()),
                                 options.workspace_limit,
                                 options.allocator,
                                 options.determinism,
                                 log != nullptr ? detail::call_log : nullptr,
                                 log.get()};
    AicfContext* context = nullptr;
    detail::check(aicf_context_create(&raw, &context));
    context_ = {context, Destroy{std::move(log)}};
  }

  /// Throws if the manifest or a plugin fails. What that would have replaced goes on serving.
  void reload() const { detail::check(aicf_reload(handle())); }

  /// Grows with each reload.
  [[nodiscard]] uint64_t revision() const { return aicf_revision(handle()); }
  [[nodiscard]] AicfDeterminism determinism() const { return aicf_determinism(handle()); }
  [[nodiscard]] std::string cache_dir() const { return aicf_cache_dir(handle()); }

  /// Frees what would stall other threads' launches. Call it when they can wait.
  void free_unused() const { detail::check(aicf_free_unused(handle())); }

  void run(const char* op, const Operands& inputs, const Operands& outputs,
           const CallOptions& options = {}) const {
    const AicfRequest request = detail::request(op, inputs, outputs, options);
    detail::check(aicf_run(handle(), &request));
  }

  void run_borrowing(const char* op, const Operands& inputs, const Operands& outputs,
                     const CallOptions& options, AicfWorkspaceLender lend, void* self) const {
    const AicfRequest request = detail::request(op, inputs, outputs, options);
    detail::check(aicf_run_borrowing(handle(), &request, lend, self));
  }

  [[nodiscard]] Plan plan(const char* op, const Operands& inputs, const Operands& outputs,
                          const CallOptions& options = {}) const {
    return {handle(), detail::request(op, inputs, outputs, options)};
  }

  [[nodiscard]] std::vector<InferredOutput> infer(const char* op, const Operands& inputs,
                                                  const void* attr = nullptr) const {
    const Operands none{};
    const AicfRequest request = detail::request(op, inputs, none, {attr});
    detail::Gathered<InferredOutput> outputs;
    return outputs.take(aicf_infer(handle(), &request, detail::gather_output, &outputs));
  }

  [[nodiscard]] uint64_t packed_size(const char* op, const char* input,
                                     Operands::Reference packed) const {
    uint64_t size = 0;
    detail::check(aicf_packed_size(handle(), op, input, packed.desc, &size));
    return size;
  }

  /// Packs or unpacks, in host memory. One of the two is strided, and the other is packed.
  void pack(const char* op, const char* input, Operands::Reference from,
            Operands::Reference to) const {
    detail::check(aicf_pack(handle(), op, input, from.desc, to.desc));
  }

  [[nodiscard]] OpDescription describe(const std::string& op) const {
    detail::Gathered<OpDescription> ops;
    return ops.take(aicf_describe(handle(), op.c_str(), detail::gather_op, &ops)).front();
  }

  /// In the order of their names.
  [[nodiscard]] std::vector<OpDescription> ops() const {
    detail::Gathered<OpDescription> ops;
    return ops.take(aicf_describe(handle(), nullptr, detail::gather_op, &ops));
  }

  /// Every candidate with its fate. The chosen one, if there is one, is first.
  [[nodiscard]] std::vector<VariantInfo> explain(const char* op, const Operands& inputs,
                                                 const Operands& outputs,
                                                 const CallOptions& options = {}) const {
    const AicfRequest request = detail::request(op, inputs, outputs, options);
    detail::Gathered<VariantInfo> variants;
    return variants.take(aicf_explain(handle(), &request, detail::gather_variant, &variants));
  }

  [[nodiscard]] KernelRegistry registry() const {
    detail::Gathered<VariantInfo> variants;
    return KernelRegistry(variants.take(aicf_list(handle(), detail::gather_variant, &variants)));
  }

  [[nodiscard]] AicfContext* handle() const { return context_.get(); }

 private:
  struct Destroy {
    std::unique_ptr<Log> log;  // it must outlive the context
    void operator()(AicfContext* context) const { aicf_context_destroy(context); }
  };
  std::unique_ptr<AicfContext, Destroy> context_;
};

}  // namespace aicf
