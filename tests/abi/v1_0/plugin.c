/* A plugin in plain C, written against ABI 1.0 and built with the copy of that header beside it.
 * Neither file may change: they stand for the plugins that others have built and shipped.
 *
 * Its gemm multiplies f32 matrices and knows of no optional operand or attribute.
 *
 * With -DLONGER it poses as a plugin from the future, whose structs have fields that no host knows.
 * With -DSHORTER its structs end after the last field that it needs, and garbage follows them. */
#include <aicf/abi.h>
#include <stdio.h>
#include <string.h>

#if defined(LONGER)
#define MINOR 999
#define ROOM 96
#define SIZE(type, last_needed) ((uint32_t)sizeof(type) + ROOM + 32)
#elif defined(SHORTER)
#define MINOR 0
#define SIZE(type, last_needed) AICF_SIZE_THROUGH(type, last_needed)
#else
#define MINOR 0
#endif

static AicfPriority AICF_CALL supported(void* user_data, const AicfCall* call) {
  (void)user_data;
  if (call->inputs[0]->dtype == AICF_F32 && call->outputs[0]->ndim == 2) {
    return AICF_PRIORITY_SPECIALISED + 9999;
  }
  snprintf(call->message, call->message_size, "needs f32 matrices");
  return AICF_UNSUPPORTED;
}

static float* at(const AicfTensorDesc* matrix, int64_t row, int64_t column) {
  return (float*)matrix->data + row * matrix->stride[0] + column * matrix->stride[1];
}

static AicfStatus AICF_CALL launch(void* user_data, const AicfCall* call) {
  const AicfTensorDesc* a = call->inputs[0];
  const AicfTensorDesc* b = call->inputs[1];
  (void)user_data;
  for (int64_t i = 0; i < a->shape[0]; ++i) {
    for (int64_t j = 0; j < b->shape[1]; ++j) {
      float sum = 0;
      for (int64_t k = 0; k < a->shape[1]; ++k) sum += *at(a, i, k) * *at(b, k, j);
      *at(call->outputs[0], i, j) = sum;
    }
  }
  return AICF_OK;
}

#ifdef SIZE
/* A copy of a struct that claims `size` bytes, with all ones wherever the original is not meant. */
static const void* resized(const void* original, uint32_t size, uint64_t storage[32]) {
  const uint32_t known = *(const uint32_t*)original;
  memset(storage, 0xFF, 32 * sizeof *storage);
#ifdef LONGER
  memset((char*)storage + known, 0, ROOM); /* the fields that later hosts know, at their defaults */
#endif
  memcpy(storage, original, size < known ? size : known);
  memcpy(storage, &size, sizeof size);
  return storage;
}
static uint64_t storage[3][32];
#define PUBLISH(type, value, last_needed, slot) \
  resized(&(value), SIZE(type, last_needed), storage[slot])
#else
#define PUBLISH(type, value, last_needed, slot) (&(value))
#endif

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** result, char* message,
                                 uint64_t message_size) {
  static const AicfKernelVariant gemm = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                         .name = "gemm",
                                         .op = "gemm",
                                         .supported = supported,
                                         .launch = launch};
  static const AicfKernelVariant* variants[1];
  static const AicfInstance instance = {
      .struct_size = AICF_INSTANCE_SIZE, .num_variants = 1, .variants = variants};
  if (!AICF_HAS_FIELD(AicfHost, host, get_extension) || host->abi_major != AICF_ABI_MAJOR) {
    snprintf(message, message_size, "the host is older than ABI 1.0");
    return AICF_ERROR;
  }
  variants[0] = PUBLISH(AicfKernelVariant, gemm, launch, 0);
  *result = PUBLISH(AicfInstance, instance, variants, 1);
  return AICF_OK;
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin plugin = {.struct_size = AICF_PLUGIN_SIZE,
                                    .abi_major = AICF_ABI_MAJOR,
                                    .abi_minor = MINOR,
                                    .name = "old",
                                    .init = init};
  return PUBLISH(AicfPlugin, plugin, init, 2);
}
