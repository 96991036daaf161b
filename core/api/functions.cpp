// The functions of <aicf/aicf.h>.
#include <aicf/aicf.h>

#include <algorithm>
#include <cstring>

#include "core/api/barrier.hpp"
#include "core/dispatch/dispatcher.hpp"
#include "core/model/deferred.hpp"
#include "core/model/inference.hpp"

namespace {

using namespace aicf;
using namespace aicf::core;

ContextOptions options_from(const AicfContextOptions* given) {
  if (given == nullptr) return {};
  check_size(given, sizeof given->struct_size, AICF_CONTEXT_OPTIONS_SIZE, "AicfContextOptions");
  AicfContextOptions raw{};
  std::memcpy(&raw, given, std::min(given->struct_size, AICF_CONTEXT_OPTIONS_SIZE));

  ContextOptions options{.manifest = raw.manifest != nullptr ? raw.manifest : "",
                         .cache_folder = raw.cache_dir != nullptr ? raw.cache_dir : "",
                         .ignore_environment = (raw.flags & AICF_CONTEXT_IGNORE_ENVIRONMENT) != 0,
                         .workspace_limit = raw.workspace_limit,
                         .determinism = raw.determinism,
                         .live = (raw.flags & AICF_CONTEXT_LIVE) != 0,
                         .watch = (raw.flags & AICF_CONTEXT_WATCH) != 0};
  if (raw.log != nullptr) {
    options.log = [log = raw.log, self = raw.log_self](AicfLogLevel level, std::string_view text) {
      log(self, level, std::string(text).c_str());
    };
    options.log_level = AICF_LOG_DEBUG;
  }
  for (uint32_t i = 0; i < raw.num_plugin_files; ++i) {
    const char* file = (&required(raw.plugin_files, "plugin_files"))[i];
    options.plugin_files.emplace_back(&required(file, "one of plugin_files"));
  }
  for (uint32_t i = 0; i < raw.num_plugins; ++i) {
    options.plugins.push_back(&required((&required(raw.plugins, "plugins"))[i], "one of plugins"));
  }
  if (raw.allocator != nullptr) {
    check_size(raw.allocator, AICF_ALLOCATOR_SIZE, AICF_ALLOCATOR_SIZE, "AicfAllocator");
    required(raw.allocator->allocate, "the allocator's allocate");
    required(raw.allocator->deallocate, "the allocator's deallocate");
    options.allocator = *raw.allocator;
  }
  return options;
}

AicfVariantInfo info_of(const LoadedVariant& variant) {
  return {.struct_size = AICF_VARIANT_INFO_SIZE,
          .device_kind = variant.descriptor().device_kind,
          .id = variant.id().c_str(),
          .op = variant.descriptor().op,
          .flags = variant.descriptor().flags,
          .enabled = variant.settings().enabled,
          .reason = "",
          .chosen = 0,
          .calls = 0,
          .failures = 0};
}

AicfVariantInfo info_of(const Candidate& candidate, const Problem& problem) {
  return {
      .struct_size = AICF_VARIANT_INFO_SIZE,
      .device_kind = candidate.variant ? candidate.variant->descriptor().device_kind
                                       : problem.device().id().kind,
      .id = candidate.id.c_str(),
      .op = candidate.variant ? candidate.variant->descriptor().op : problem.op().name().c_str(),
      .flags = candidate.variant ? candidate.variant->descriptor().flags : 0,
      .enabled = candidate.fate != Fate::kDisabled,
      .reason = candidate.reason.c_str(),
      .chosen = candidate.fate == Fate::kChosen,
      .calls = 0,
      .failures = 0};
}

AicfVariantInfo with_counts(AicfVariantInfo info, const Context& context) {
  const CallCounts counts = context.counts_of(info.id);
  info.calls = counts.calls;
  info.failures = counts.failures;
  return info;
}

}  // namespace

const char* AICF_CALL aicf_version() { return AICF_VERSION; }

AicfStatus AICF_CALL aicf_context_create(const AicfContextOptions* options, AicfContext** context) {
  return status_of([&] {
    required(context, "the place for the context") = nullptr;
    *context = new Context(options_from(options));
  });
}

void AICF_CALL aicf_context_destroy(AicfContext* context) {
  if (context == nullptr) return;
  if (platform::is_exiting()) {
    context_of(context).log().close();
    return platform::abandon(context);
  }
  delete static_cast<Context*>(context);
}

AicfStatus AICF_CALL aicf_reload(AicfContext* context) {
  return status_of([&] {
    deferred::free_if_too_many(deferred::Kind::kOther);
    std::string failures;
    for (const auto& file :
         static_cast<Context&>(required(context, "the context")).reload().failed) {
      failures += (failures.empty() ? "" : "\n") + ("skipped " + file.path + ": " + file.reason);
    }
    if (!failures.empty()) throw base::Error(AICF_ERROR, failures);
  });
}

[[gnu::hot]] uint64_t AICF_CALL aicf_revision(AicfContext* context) {
  return context != nullptr ? context_of(context).revision() : 0;
}

AicfDeterminism AICF_CALL aicf_determinism(AicfContext* context) {
  return context != nullptr ? context_of(context).policy().determinism : AICF_DETERMINISM_OFF;
}

const char* AICF_CALL aicf_cache_dir(AicfContext* context) {
  return context != nullptr ? context_of(context).cache_folder().c_str() : "";
}

AicfStatus AICF_CALL aicf_free_unused(AicfContext* context) {
  return status_of([&] {
    context != nullptr ? context_of(context).dispatcher().free_unused() : deferred::free_all();
  });
}

[[gnu::hot]] AicfStatus AICF_CALL aicf_run(AicfContext* context, const AicfRequest* request) {
  return status_of([&] { context_of(context).dispatcher().run(checked(request)); });
}

AicfStatus AICF_CALL aicf_infer(AicfContext* context, const AicfRequest* request,
                                decltype(AicfInference::set_output) set_output, void* self) {
  return status_of([&] {
    required(set_output, "set_output");
    const auto op = context_of(context).registry()->op(checked(request).op);
    const Inference inferred = infer(RequestView(*op, *request, RequestView::Outputs::kIgnored));
    for (uint32_t slot = 0; slot < inferred.outputs.size(); ++slot) {
      const auto& [dtype, shape] = inferred.outputs[slot];
      set_output(self, slot, dtype, static_cast<int32_t>(shape.size()), shape.data());
    }
  });
}

AicfStatus AICF_CALL aicf_plan_create(AicfContext* context, const AicfRequest* request,
                                      AicfPlan** plan) {
  return status_of([&] {
    required(plan, "the place for the plan") = nullptr;
    *plan = context_of(context).dispatcher().make_explicit_plan(checked(request)).release();
  });
}

const char* AICF_CALL aicf_plan_variant(const AicfPlan* plan) {
  const Prepared* prepared = plan != nullptr ? plan->plan().prepared() : nullptr;
  return prepared != nullptr ? prepared->variant().id().c_str() : "";
}

uint64_t AICF_CALL aicf_plan_workspace_size(const AicfPlan* plan) {
  return plan != nullptr ? plan->plan().workspace_size() : 0;
}

[[gnu::hot]] AicfStatus AICF_CALL aicf_plan_launch(const AicfPlan* plan, const AicfRequest* request,
                                                   void* workspace, uint64_t workspace_size) {
  return status_of(
      [&] { required(plan, "the plan").launch(checked(request), workspace, workspace_size); });
}

void AICF_CALL aicf_plan_release(AicfPlan* plan) {
  if (platform::is_exiting()) return platform::abandon(plan);
  delete plan;
}

AicfStatus AICF_CALL aicf_describe(AicfContext* context, const char* op, AicfOpVisitor visit,
                                   void* self) {
  return status_of([&] {
    required(visit, "the visitor");
    const auto registry = context_of(context).registry();
    if (op != nullptr) return visit(self, &registry->op(op)->descriptor());
    for (const auto& each : registry->ops()) visit(self, &each->descriptor());
  });
}

AicfStatus AICF_CALL aicf_list(AicfContext* context, AicfVariantVisitor visit, void* self) {
  return status_of([&] {
    required(visit, "the visitor");
    const auto registry = context_of(context).registry();
    for (const auto& variant : registry->variants()) {
      const AicfVariantInfo info = with_counts(info_of(*variant), context_of(context));
      visit(self, &info);
    }
  });
}

AicfStatus AICF_CALL aicf_explain(AicfContext* context, const AicfRequest* request,
                                  AicfVariantVisitor visit, void* self) {
  return status_of([&] {
    required(visit, "the visitor");
    const auto op = context_of(context).registry()->op(checked(request).op);
    const Problem problem = Problem::of(op, *request);
    const Selection selection = context_of(context).explain(problem, forced_variant(*request));
    for (const Candidate& candidate : selection.candidates) {
      const AicfVariantInfo info = with_counts(info_of(candidate, problem), context_of(context));
      visit(self, &info);
    }
  });
}

static_assert(AICF_ALLOCATOR_SIZE == 32 && AICF_CONTEXT_OPTIONS_SIZE == 88);
static_assert(AICF_REQUEST_SIZE == 72 && AICF_VARIANT_INFO_SIZE == 64);
