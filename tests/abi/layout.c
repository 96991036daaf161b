/* The offset and size of every field, and the value of every constant. Binaries that are already
 * built depend on each line, so lines are only ever added. */
#include <aicf/aicf.h>
#include <aicf/builtin_ops.h>
#include <aicf/tune.h>

#define VALUE(name, value) AICF_STATIC_ASSERT((name) == (value))
#define FIELD(type, field, offset, size)                  \
  AICF_STATIC_ASSERT(offsetof(type, field) == (offset) && \
                     AICF_SIZE_THROUGH(type, field) == (offset) + (size))

/* NOLINTBEGIN(bugprone-sizeof-expression): some fields are pointers */

/* <aicf/abi.h> */

FIELD(AicfDevice, kind, 0, 4);
FIELD(AicfDevice, index, 4, 4);
VALUE(sizeof(AicfDevice), 8);

FIELD(AicfDeviceInfo, struct_size, 0, 4);
FIELD(AicfDeviceInfo, compute_capability, 4, 4);
FIELD(AicfDeviceInfo, device, 8, 8);
FIELD(AicfDeviceInfo, name, 16, 8);
FIELD(AicfDeviceInfo, sm_count, 24, 8);
FIELD(AicfDeviceInfo, shared_memory_per_block, 32, 8);
FIELD(AicfDeviceInfo, shared_memory_per_sm, 40, 8);
FIELD(AicfDeviceInfo, l2_size, 48, 8);
FIELD(AicfDeviceInfo, clock_rate, 56, 8);
FIELD(AicfDeviceInfo, memory_bandwidth, 64, 8);

FIELD(AicfTensorDesc, struct_size, 0, 4);
FIELD(AicfTensorDesc, dtype, 4, 4);
FIELD(AicfTensorDesc, data, 8, 8);
FIELD(AicfTensorDesc, shape, 16, 8);
FIELD(AicfTensorDesc, stride, 24, 8);
FIELD(AicfTensorDesc, device, 32, 8);
FIELD(AicfTensorDesc, ndim, 40, 4);
FIELD(AicfTensorDesc, format, 44, 4);
FIELD(AicfTensorDesc, contiguous, 48, 4);
FIELD(AicfTensorDesc, alignment, 52, 4);

FIELD(AicfCall, struct_size, 0, 4);
FIELD(AicfCall, flags, 4, 4);
FIELD(AicfCall, num_inputs, 8, 4);
FIELD(AicfCall, num_outputs, 12, 4);
FIELD(AicfCall, inputs, 16, 8);
FIELD(AicfCall, outputs, 24, 8);
FIELD(AicfCall, attr, 32, 8);
FIELD(AicfCall, aliased_inputs, 40, 8);
FIELD(AicfCall, device, 48, 8);
FIELD(AicfCall, state, 56, 8);
FIELD(AicfCall, workspace, 64, 8);
FIELD(AicfCall, workspace_size, 72, 8);
FIELD(AicfCall, stream, 80, 8);
FIELD(AicfCall, message, 88, 8);
FIELD(AicfCall, message_size, 96, 8);
FIELD(AicfCall, op, 104, 8);
FIELD(AicfCall, constant_inputs, 112, 8);
FIELD(AicfCall, tactic, 120, 4);

FIELD(AicfKernelVariant, struct_size, 0, 4);
FIELD(AicfKernelVariant, flags, 4, 4);
FIELD(AicfKernelVariant, name, 8, 8);
FIELD(AicfKernelVariant, op, 16, 8);
FIELD(AicfKernelVariant, op_version, 24, 4);
FIELD(AicfKernelVariant, device_kind, 28, 4);
FIELD(AicfKernelVariant, precision, 32, 4);
FIELD(AicfKernelVariant, num_samples, 36, 4);
FIELD(AicfKernelVariant, samples, 40, 8);
FIELD(AicfKernelVariant, understands, 48, 8);
FIELD(AicfKernelVariant, fingerprint, 56, 8);
FIELD(AicfKernelVariant, user_data, 64, 8);
FIELD(AicfKernelVariant, supported, 72, 8);
FIELD(AicfKernelVariant, prepare, 80, 8);
FIELD(AicfKernelVariant, release, 88, 8);
FIELD(AicfKernelVariant, query_workspace, 96, 8);
FIELD(AicfKernelVariant, launch, 104, 8);
FIELD(AicfKernelVariant, num_tactics, 112, 4);

FIELD(AicfOperandDesc, struct_size, 0, 4);
FIELD(AicfOperandDesc, role, 4, 4);
FIELD(AicfOperandDesc, name, 8, 8);
FIELD(AicfOperandDesc, flags, 16, 4);

FIELD(AicfIntList, count, 0, 8);
FIELD(AicfIntList, values, 8, 64);
VALUE(sizeof(AicfIntList), 72);

FIELD(AicfAttrDesc, struct_size, 0, 4);
FIELD(AicfAttrDesc, type, 4, 4);
FIELD(AicfAttrDesc, name, 8, 8);
FIELD(AicfAttrDesc, enum_names, 16, 8);
FIELD(AicfAttrDesc, num_enum_names, 24, 4);
FIELD(AicfAttrDesc, offset, 28, 4);
FIELD(AicfAttrDesc, flags, 32, 4);

FIELD(AicfSizeDesc, struct_size, 0, 4);
FIELD(AicfSizeDesc, flags, 4, 4);
FIELD(AicfSizeDesc, name, 8, 8);

FIELD(AicfInference, struct_size, 0, 4);
FIELD(AicfInference, self, 8, 8);
FIELD(AicfInference, set_output, 16, 8);
FIELD(AicfInference, sizes, 24, 8);
FIELD(AicfInference, flops, 32, 8);
FIELD(AicfInference, bytes, 40, 8);

FIELD(AicfReferenceQuery, struct_size, 0, 4);
FIELD(AicfReferenceQuery, operand, 4, 4);
FIELD(AicfReferenceQuery, count, 8, 8);
FIELD(AicfReferenceQuery, indices, 16, 8);
FIELD(AicfReferenceQuery, values, 24, 8);
FIELD(AicfReferenceQuery, error_bounds, 32, 8);
FIELD(AicfReferenceQuery, precision, 40, 4);

FIELD(AicfOpDesc, struct_size, 0, 4);
FIELD(AicfOpDesc, version, 4, 4);
FIELD(AicfOpDesc, name, 8, 8);
FIELD(AicfOpDesc, description, 16, 8);
FIELD(AicfOpDesc, num_operands, 24, 4);
FIELD(AicfOpDesc, num_attrs, 28, 4);
FIELD(AicfOpDesc, num_sizes, 32, 4);
FIELD(AicfOpDesc, num_samples, 36, 4);
FIELD(AicfOpDesc, operands, 40, 8);
FIELD(AicfOpDesc, attrs, 48, 8);
FIELD(AicfOpDesc, sizes, 56, 8);
FIELD(AicfOpDesc, samples, 64, 8);
FIELD(AicfOpDesc, default_attr, 72, 8);
FIELD(AicfOpDesc, user_data, 80, 8);
FIELD(AicfOpDesc, infer, 88, 8);
FIELD(AicfOpDesc, reference, 96, 8);
FIELD(AicfOpDesc, fill, 104, 8);
FIELD(AicfOpDesc, signature, 112, 8);
FIELD(AicfOpDesc, decomposition, 120, 8);
FIELD(AicfOpDesc, cost, 128, 8);
FIELD(AicfOpDesc, poison_unread, 136, 8);
FIELD(AicfOpDesc, formats, 144, 8);
FIELD(AicfOpDesc, num_formats, 152, 4);

FIELD(AicfHost, struct_size, 0, 4);
FIELD(AicfHost, abi_major, 4, 2);
FIELD(AicfHost, abi_minor, 6, 2);
FIELD(AicfHost, options_json, 8, 8);
FIELD(AicfHost, manifest_dir, 16, 8);
FIELD(AicfHost, plugin_dir, 24, 8);
FIELD(AicfHost, cache_dir, 32, 8);
FIELD(AicfHost, self, 40, 8);
FIELD(AicfHost, log, 48, 8);
FIELD(AicfHost, watch_file, 56, 8);
FIELD(AicfHost, get_extension, 64, 8);

FIELD(AicfInstance, struct_size, 0, 4);
FIELD(AicfInstance, num_variants, 4, 4);
FIELD(AicfInstance, variants, 8, 8);
FIELD(AicfInstance, ops, 16, 8);
FIELD(AicfInstance, user_data, 24, 8);
FIELD(AicfInstance, num_ops, 32, 4);

FIELD(AicfCudaRuntime, struct_size, 0, 4);
FIELD(AicfCudaRuntime, major_version, 4, 4);

FIELD(AicfPlugin, struct_size, 0, 4);
FIELD(AicfPlugin, abi_major, 4, 2);
FIELD(AicfPlugin, abi_minor, 6, 2);
FIELD(AicfPlugin, name, 8, 8);
FIELD(AicfPlugin, description, 16, 8);
FIELD(AicfPlugin, init, 24, 8);
FIELD(AicfPlugin, shutdown, 32, 8);
FIELD(AicfPlugin, get_extension, 40, 8);

VALUE(AICF_ABSENT, -INT64_MAX - 1);
VALUE(AICF_ABI_MAJOR, 1);
VALUE(AICF_FORMAT_STRIDED, 0);
VALUE(AICF_UNKNOWN_LENGTH, -1);
VALUE(AICF_MAX_ALIGNMENT, 256);
VALUE(AICF_OK, 0);
VALUE(AICF_ERROR, 1);
VALUE(AICF_NOT_IMPLEMENTED, 2);
VALUE(AICF_INVALID_ARGUMENT, 3);
VALUE(AICF_DEVICE_CPU, 0);
VALUE(AICF_DEVICE_CUDA, 1);
VALUE(AICF_DTYPE_NONE, 0);
VALUE(AICF_F64, 1);
VALUE(AICF_F32, 2);
VALUE(AICF_F16, 3);
VALUE(AICF_BF16, 4);
VALUE(AICF_F8E4M3, 5);
VALUE(AICF_F8E5M2, 6);
VALUE(AICF_I64, 7);
VALUE(AICF_I32, 8);
VALUE(AICF_I16, 9);
VALUE(AICF_I8, 10);
VALUE(AICF_U64, 11);
VALUE(AICF_U32, 12);
VALUE(AICF_U16, 13);
VALUE(AICF_U8, 14);
VALUE(AICF_BOOL, 15);
VALUE(AICF_I4, 16);
VALUE(AICF_U4, 17);
VALUE(AICF_F4E2M1, 18);
VALUE(AICF_CALL_ANY_BATCH, 1);
VALUE(AICF_UNSUPPORTED, 0);
VALUE(AICF_PRIORITY_FALLBACK, 10000);
VALUE(AICF_PRIORITY_GENERIC, 20000);
VALUE(AICF_PRIORITY_TUNED, 30000);
VALUE(AICF_PRIORITY_SPECIALISED, 40000);
VALUE(AICF_PRECISION_FULL, 0);
VALUE(AICF_PRECISION_TF32, 1);
VALUE(AICF_PRECISION_F16, 2);
VALUE(AICF_PRECISION_BF16, 3);
VALUE(AICF_VARIANT_DETERMINISTIC, 1);
VALUE(AICF_VARIANT_BATCH_INVARIANT, 2);
VALUE(AICF_VARIANT_IN_PLACE, 4);
VALUE(AICF_VARIANT_HOST_STATE, 8);
VALUE(AICF_VARIANT_HOST_INSTANCE, 16);
VALUE(AICF_ROLE_IN, 0);
VALUE(AICF_ROLE_OUT, 1);
VALUE(AICF_ROLE_IN_OUT, 2);
VALUE(AICF_OPERAND_OPTIONAL, 1);
VALUE(AICF_OPERAND_HOST, 2);
VALUE(AICF_OPERAND_MAY_ALIAS, 4);
VALUE(AICF_OPERAND_NO_NOISE, 8);
VALUE(AICF_ATTR_INT, 0);
VALUE(AICF_ATTR_FLOAT, 1);
VALUE(AICF_ATTR_BOOL, 2);
VALUE(AICF_ATTR_ENUM, 3);
VALUE(AICF_ATTR_DTYPE, 4);
VALUE(AICF_ATTR_INT_LIST, 5);
VALUE(AICF_ATTR_RUNTIME, 1);
VALUE(AICF_SIZE_BATCH, 1);
VALUE(AICF_LOG_ERROR, 0);
VALUE(AICF_LOG_WARNING, 1);
VALUE(AICF_LOG_INFO, 2);
VALUE(AICF_LOG_DEBUG, 3);

FIELD(AicfFormatDesc, struct_size, 0, 4);
FIELD(AicfFormatDesc, id, 4, 4);
FIELD(AicfFormatDesc, name, 8, 8);
FIELD(AicfFormatDesc, input, 16, 4);
FIELD(AicfFormatDesc, user_data, 24, 8);
FIELD(AicfFormatDesc, size, 32, 8);
FIELD(AicfFormatDesc, pack, 40, 8);
FIELD(AicfFormatDesc, unpack, 48, 8);

FIELD(AicfBuiltinOps, struct_size, 0, 4);
FIELD(AicfBuiltinOps, num_ops, 4, 4);
FIELD(AicfBuiltinOps, ops, 8, 8);

VALUE(AICF_CALL_TYPICAL_DATA, 2);
VALUE(AICF_OPERAND_INDEX, 16);

/* <aicf/builtin_ops.h> */

FIELD(AicfAttentionAttr, struct_size, 0, 4);
FIELD(AicfAttentionAttr, scale, 8, 8);
FIELD(AicfAttentionAttr, causal, 16, 4);
FIELD(AicfAttentionAttr, window, 24, 8);
FIELD(AicfAttentionAttr, softcap, 32, 8);

FIELD(AicfGemmQuantizedAttr, struct_size, 0, 4);
FIELD(AicfGemmQuantizedAttr, group, 8, 8);
FIELD(AicfGemmQuantizedAttr, group_rows, 16, 8);
FIELD(AicfGemmQuantizedAttr, activation, 24, 4);
FIELD(AicfGemmQuantizedAttr, out_dtype, 28, 4);

FIELD(AicfGemmGroupedAttr, struct_size, 0, 4);
FIELD(AicfGemmGroupedAttr, group, 8, 8);
FIELD(AicfGemmGroupedAttr, group_rows, 16, 8);
FIELD(AicfGemmGroupedAttr, activation, 24, 4);
FIELD(AicfGemmGroupedAttr, out_dtype, 28, 4);

FIELD(AicfGemmAttr, struct_size, 0, 4);
FIELD(AicfGemmAttr, activation, 4, 4);
FIELD(AicfGemmAttr, alpha, 8, 8);
FIELD(AicfGemmAttr, beta, 16, 8);
FIELD(AicfGemmAttr, out_dtype, 24, 4);
FIELD(AicfGemmAttr, allow_tf32, 28, 4);

FIELD(AicfGeluAttr, struct_size, 0, 4);
FIELD(AicfGeluAttr, approximate, 4, 4);

FIELD(AicfCastAttr, struct_size, 0, 4);
FIELD(AicfCastAttr, dtype, 4, 4);

FIELD(AicfReduceAttr, struct_size, 0, 4);
FIELD(AicfReduceAttr, kind, 4, 4);
FIELD(AicfReduceAttr, axis, 8, 8);
FIELD(AicfReduceAttr, keepdim, 16, 4);

FIELD(AicfSoftmaxAttr, struct_size, 0, 4);
FIELD(AicfSoftmaxAttr, axis, 8, 8);

FIELD(AicfNormAttr, struct_size, 0, 4);
FIELD(AicfNormAttr, eps, 8, 8);

VALUE(AICF_GEMM_A, 0);
VALUE(AICF_GEMM_B, 1);
VALUE(AICF_GEMM_C, 2);
VALUE(AICF_GEMM_BIAS, 3);
VALUE(AICF_GEMM_A_SCALE, 4);
VALUE(AICF_GEMM_B_SCALE, 5);
VALUE(AICF_ACTIVATION_NONE, 0);
VALUE(AICF_ACTIVATION_RELU, 1);
VALUE(AICF_ACTIVATION_GELU, 2);
VALUE(AICF_ACTIVATION_GELU_TANH, 3);
VALUE(AICF_ACTIVATION_SILU, 4);
VALUE(AICF_APPROXIMATE_NONE, 0);
VALUE(AICF_APPROXIMATE_TANH, 1);
VALUE(AICF_REDUCE_SUM, 0);
VALUE(AICF_REDUCE_MEAN, 1);
VALUE(AICF_REDUCE_MAX, 2);
VALUE(AICF_REDUCE_MIN, 3);
VALUE(AICF_NORM_X, 0);
VALUE(AICF_NORM_WEIGHT, 1);
VALUE(AICF_NORM_BIAS, 2);

/* <aicf/aicf.h> */

FIELD(AicfAllocator, struct_size, 0, 4);
FIELD(AicfAllocator, self, 8, 8);
FIELD(AicfAllocator, allocate, 16, 8);
FIELD(AicfAllocator, deallocate, 24, 8);

FIELD(AicfContextOptions, struct_size, 0, 4);
FIELD(AicfContextOptions, flags, 4, 4);
FIELD(AicfContextOptions, manifest, 8, 8);
FIELD(AicfContextOptions, cache_dir, 16, 8);
FIELD(AicfContextOptions, plugin_files, 24, 8);
FIELD(AicfContextOptions, plugins, 32, 8);
FIELD(AicfContextOptions, num_plugin_files, 40, 4);
FIELD(AicfContextOptions, num_plugins, 44, 4);
FIELD(AicfContextOptions, workspace_limit, 48, 8);
FIELD(AicfContextOptions, allocator, 56, 8);
FIELD(AicfContextOptions, determinism, 64, 4);
FIELD(AicfContextOptions, log, 72, 8);
FIELD(AicfContextOptions, log_self, 80, 8);

FIELD(AicfRequest, struct_size, 0, 4);
FIELD(AicfRequest, op, 8, 8);
FIELD(AicfRequest, inputs, 16, 8);
FIELD(AicfRequest, outputs, 24, 8);
FIELD(AicfRequest, num_inputs, 32, 4);
FIELD(AicfRequest, num_outputs, 36, 4);
FIELD(AicfRequest, attr, 40, 8);
FIELD(AicfRequest, stream, 48, 8);
FIELD(AicfRequest, variant, 56, 8);
FIELD(AicfRequest, constant_inputs, 64, 8);

FIELD(AicfVariantInfo, struct_size, 0, 4);
FIELD(AicfVariantInfo, device_kind, 4, 4);
FIELD(AicfVariantInfo, id, 8, 8);
FIELD(AicfVariantInfo, op, 16, 8);
FIELD(AicfVariantInfo, flags, 24, 4);
FIELD(AicfVariantInfo, enabled, 28, 4);
FIELD(AicfVariantInfo, reason, 32, 8);
FIELD(AicfVariantInfo, chosen, 40, 4);
FIELD(AicfVariantInfo, calls, 48, 8);
FIELD(AicfVariantInfo, failures, 56, 8);

VALUE(AICF_DETERMINISM_OFF, 0);
VALUE(AICF_DETERMINISM_BITWISE, 1);
VALUE(AICF_DETERMINISM_BATCH_INVARIANT, 2);
VALUE(AICF_CONTEXT_IGNORE_ENVIRONMENT, 1);
VALUE(AICF_CONTEXT_LIVE, 2);
VALUE(AICF_CONTEXT_WATCH, 4);

/* <aicf/tune.h> */

FIELD(AicfTuneOptions, struct_size, 0, 4);
FIELD(AicfTuneOptions, flags, 4, 4);
FIELD(AicfTuneOptions, seconds, 8, 8);

VALUE(AICF_TUNE_AGAIN, 1);

/* NOLINTEND(bugprone-sizeof-expression) */
