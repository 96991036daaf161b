/* A relu plugin in plain C, built once for each fault that concerns a library as a whole. */
#include <aicf/abi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <threads.h>
#include <unistd.h>
#endif

static int has(const char* fault) { return strcmp(FAULT, fault) == 0; }

#ifdef EXPORTS_A_HELPER
AICF_EXPORT int relu_helper(void) { return 0; }
#endif

/* What an instance should own, and `shares_instance_state` keeps for all of them. */
static int is_running;

static AicfPriority AICF_CALL supported(void* user_data, const AicfCall* call) {
  const AicfTensorDesc* x = call->inputs[0];
  (void)user_data;
  if (x->dtype == AICF_F32 && x->contiguous && call->outputs[0]->contiguous) {
    return AICF_PRIORITY_FALLBACK;
  }
  snprintf(call->message, call->message_size, "needs contiguous f32");
  return AICF_UNSUPPORTED;
}

static AicfStatus AICF_CALL launch(void* user_data, const AicfCall* call) {
  const float* x = call->inputs[0]->data;
  float* out = call->outputs[0]->data;
  int64_t count = 1;
  (void)user_data;
  if (has("shares_instance_state") && !is_running) {
    snprintf(call->message, call->message_size, "it was shut down");
    return AICF_ERROR;
  }
  for (int dim = 0; dim < call->inputs[0]->ndim; ++dim) count *= call->inputs[0]->shape[dim];
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] < 0 ? 0 : x[i];
  return AICF_OK;
}

static AicfStatus AICF_CALL infer(void* user_data, const AicfCall* call, AicfInference* result) {
  (void)user_data;
  result->set_output(result->self, 0, AICF_F32, call->inputs[0]->ndim, call->inputs[0]->shape);
  return AICF_OK;
}

static const AicfOperandDesc x_operand = {AICF_OPERAND_DESC_SIZE, AICF_ROLE_IN, "x", 0};
static const AicfOperandDesc out_operand = {AICF_OPERAND_DESC_SIZE, AICF_ROLE_OUT, "out", 0};
static const AicfOperandDesc* const operands[] = {&x_operand, &out_operand};
static const AicfOpDesc op_without_reference = {.struct_size = AICF_OP_DESC_SIZE,
                                                .name = "gallery.relu",
                                                .num_operands = 2,
                                                .operands = operands,
                                                .infer = infer};
static const AicfOpDesc* const ops[] = {&op_without_reference};

static AicfKernelVariant variant = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                    .name = "relu",
                                    .op = "relu",
                                    .supported = supported,
                                    .launch = launch};
static const AicfKernelVariant* const variants[] = {&variant, &variant};
static AicfInstance the_instance = {
    .struct_size = AICF_INSTANCE_SIZE, .num_variants = 1, .variants = variants, .ops = ops};

#ifdef _WIN32
static void stay_loaded(void) {
  HMODULE module = NULL;
  GetModuleHandleExW(GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS, (const wchar_t*)&variant, &module);
}
#else
/* It runs in the C library alone, so it survives the plugin's unloading. */
static void leave_a_thread(void) {
  thrd_t thread;
  const thrd_start_t wait_forever = (thrd_start_t)(void (*)(void))pause;
  if (thrd_create(&thread, wait_forever, NULL) == thrd_success) thrd_detach(thread);
}
#endif

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                                 uint64_t message_size) {
  const char* gpus = getenv("CUDA_VISIBLE_DEVICES");
  if (has("init_fails") || (has("init_needs_gpu") && gpus != NULL && strcmp(gpus, "-1") == 0) ||
      (has("needs_options") && strstr(host->options_json, "licence") == NULL)) {
    snprintf(message, message_size, "something is missing");
    return AICF_ERROR;
  }
  if (has("init_crashes")) raise(SIGSEGV);
  if (has("prints")) puts("variant {not the checker's own line");
#ifdef _WIN32
  if (has("stays_loaded")) stay_loaded();
#else
  if (has("leaves_a_thread")) leave_a_thread();
#endif
  if (has("short_variant")) variant.struct_size = 16;
  if (has("bad_name")) variant.name = "re lu";
  if (has("repeated_name")) the_instance.num_variants = 2;
  if (has("no_launch")) variant.launch = NULL;
  if (has("unknown_op") || has("no_reference")) variant.op = op_without_reference.name;
  if (has("no_reference")) the_instance.num_ops = 1;
  if (has("needs_gpu")) variant.device_kind = AICF_DEVICE_CUDA;
  is_running = 1;
  *instance = &the_instance;
  return AICF_OK;
}

static void AICF_CALL shut_down(const AicfInstance* instance) {
  (void)instance;
  if (has("shutdown_crashes")) abort();
  is_running = 0;
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static AicfPlugin plugin = {
      AICF_PLUGIN_SIZE, AICF_ABI_MAJOR, AICF_ABI_MINOR, FAULT, NULL, init, shut_down, NULL};
  if (has("other_major")) plugin.abi_major = AICF_ABI_MAJOR + 1;
  return &plugin;
}
