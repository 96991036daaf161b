/* Two `relu` kernels for dense f32. One is right. The other ranks higher, writes half its output,
 * and fits only if MOCK_HALF is set. This file is built under two names and priorities. */
#include <aicf/abi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

static AicfPriority AICF_CALL supported(void* writes_half, const AicfCall* call) {
  if (writes_half != NULL && getenv("MOCK_HALF") == NULL) {
    snprintf(call->message, call->message_size, "MOCK_HALF is \x1b[31mnot set");
    return AICF_UNSUPPORTED;
  }
  if (call->inputs[0]->dtype != AICF_F32 || !call->inputs[0]->contiguous ||
      !call->outputs[0]->contiguous) {
    snprintf(call->message, call->message_size, "needs dense f32");
    return AICF_UNSUPPORTED;
  }
  return MOCK_PRIORITY + (writes_half != NULL);
}

static AicfStatus AICF_CALL launch(void* writes_half, const AicfCall* call) {
  const float* x = call->inputs[0]->data;
  float* out = call->outputs[0]->data;
  int64_t count = 1;
  for (int32_t i = 0; i < call->inputs[0]->ndim; ++i) count *= call->inputs[0]->shape[i];
  const char* fatal = getenv("MOCK_INTERRUPT_AT_LENGTH");
  if (fatal != NULL && strtoll(fatal, NULL, 10) == count) raise(SIGTERM);
  if (writes_half != NULL && getenv("MOCK_HALF_FAILS") != NULL) {
    snprintf(call->message, call->message_size, "MOCK_HALF_FAILS is set");
    return AICF_ERROR;
  }
  if (writes_half != NULL) count /= 2;
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] < 0 ? 0 : x[i];
  return AICF_OK;
}

static char yes;
static const AicfKernelVariant kWhole = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                         .name = "whole",
                                         .op = "relu",
                                         .supported = supported,
                                         .launch = launch};
static const AicfKernelVariant kHalf = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                        .name = "half",
                                        .op = "relu",
                                        .user_data = &yes,
                                        .supported = supported,
                                        .launch = launch};
static const AicfKernelVariant* const kVariants[] = {&kWhole, &kHalf};
static const AicfInstance kInstance = {
    .struct_size = AICF_INSTANCE_SIZE, .num_variants = 2, .variants = kVariants};

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                                 uint64_t message_size) {
  (void)host, (void)message, (void)message_size;
  *instance = &kInstance;
  return AICF_OK;
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin plugin = {.struct_size = AICF_PLUGIN_SIZE,
                                    .abi_major = AICF_ABI_MAJOR,
                                    .abi_minor = AICF_ABI_MINOR,
                                    .name = MOCK_NAME,
                                    .init = init};
  return &plugin;
}
