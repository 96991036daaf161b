/* Exports a variable for each struct and function of the C headers, so that the debug information
 * which abidiff reads describes them all. */
#include <aicf/aicf.h>
#include <aicf/builtin_ops.h>
#include <aicf/tune.h>

#define STRUCT(name) name struct_##name
#define FUNCTION(name) __typeof__(&(name)) function_##name

STRUCT(AicfDevice);
STRUCT(AicfDeviceInfo);
STRUCT(AicfTensorDesc);
STRUCT(AicfCall);
STRUCT(AicfKernelVariant);
STRUCT(AicfOperandDesc);
STRUCT(AicfIntList);
STRUCT(AicfAttrDesc);
STRUCT(AicfSizeDesc);
STRUCT(AicfInference);
STRUCT(AicfReferenceQuery);
STRUCT(AicfFormatDesc);
STRUCT(AicfOpDesc);
STRUCT(AicfBuiltinOps);
STRUCT(AicfHost);
STRUCT(AicfInstance);
STRUCT(AicfPlugin);
STRUCT(AicfCudaRuntime);
STRUCT(AicfGemmAttr);
STRUCT(AicfGeluAttr);
STRUCT(AicfCastAttr);
STRUCT(AicfReduceAttr);
STRUCT(AicfSoftmaxAttr);
STRUCT(AicfNormAttr);
STRUCT(AicfAttentionAttr);
STRUCT(AicfGemmQuantizedAttr);
STRUCT(AicfGemmGroupedAttr);
STRUCT(AicfAllocator);
STRUCT(AicfContextOptions);
STRUCT(AicfRequest);
STRUCT(AicfVariantInfo);
STRUCT(AicfTuneOptions);

FUNCTION(aicf_plugin_entry);
FUNCTION(aicf_version);
FUNCTION(aicf_last_error);
FUNCTION(aicf_context_create);
FUNCTION(aicf_context_destroy);
FUNCTION(aicf_reload);
FUNCTION(aicf_revision);
FUNCTION(aicf_determinism);
FUNCTION(aicf_cache_dir);
FUNCTION(aicf_free_unused);
FUNCTION(aicf_run);
FUNCTION(aicf_run_borrowing);
FUNCTION(aicf_infer);
FUNCTION(aicf_packed_size);
FUNCTION(aicf_pack);
FUNCTION(aicf_plan_create);
FUNCTION(aicf_plan_variant);
FUNCTION(aicf_plan_workspace_size);
FUNCTION(aicf_plan_launch);
FUNCTION(aicf_plan_release);
FUNCTION(aicf_describe);
FUNCTION(aicf_list);
FUNCTION(aicf_explain);
FUNCTION(aicf_tune);
