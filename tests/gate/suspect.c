/* A relu plugin whose fault a test writes into a copy of its file, after "FAULT=". Options that
 * hold the name of a fault have the same effect. With the fault "jit", it has a variant for each of
 * the files first.src and second.src beside the manifest, and each of those holds a fault.
 * "first_only" spares the second variant, and "only_at=N" spares every other length. */
#include <aicf/abi.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <windows.h>
#else
#include <unistd.h>
#endif

enum { kTextSize = 128, kRemembered = 20000 };

#ifdef SUSPECT_HAS_HELPER
extern char helper_fault[kTextSize];
#define suspect_fault helper_fault
#else
char suspect_fault[kTextSize] = "FAULT=none";
#endif

typedef struct Kernel {
  AicfKernelVariant variant;
  char faults[2 * kTextSize];
  char source[kTextSize];
} Kernel;

typedef struct Instance {
  AicfInstance instance;
  Kernel kernels[2];
  const AicfKernelVariant* variants[2];
} Instance;

/* Crashes, hangs or dies, if `faults` has that for this step, as in "init_hangs". */
static void step(const char* faults, const char* name) {
  const char* fault = strstr(faults, name);
  if (fault == NULL) return;
  fault += strlen(name);
  if (strncmp(fault, "crashes", 7) == 0) abort();
  if (strncmp(fault, "exits", 5) == 0) _Exit(0);
#ifdef _WIN32
  if (strncmp(fault, "hangs", 5) == 0) Sleep(INFINITE);
  if (strncmp(fault, "is_killed", 9) == 0) TerminateProcess(GetCurrentProcess(), CONTROL_C_EXIT);
#else
  while (strncmp(fault, "hangs", 5) == 0) pause();
  if (strncmp(fault, "is_killed", 9) == 0) raise(SIGKILL);
#endif
}

static int64_t count_of(const AicfTensorDesc* tensor) {
  int64_t count = 1;
  for (int dim = 0; dim < tensor->ndim; ++dim) count *= tensor->shape[dim];
  return count;
}

static const char* faults_at(const Kernel* kernel, int64_t count) {
  const char* only = strstr(kernel->faults, "only_at=");
  return only == NULL || strtoll(only + 8, NULL, 10) == count ? kernel->faults : "";
}

/* The first length that the checker tries on sparse memory, and none of its ordinary ones. */
static int is_vast(int64_t count) { return count > (1 << 20) + 1000 && count < (1 << 20) + 2000; }

static AicfPriority AICF_CALL supported(void* user_data, const AicfCall* call) {
  const Kernel* kernel = user_data;
  const AicfTensorDesc* x = call->inputs[0];
  const int64_t count = count_of(x);
  const int takes_length =
      strstr(kernel->faults, "takes_only") == NULL || faults_at(kernel, count)[0] != '\0';
  step(kernel->faults, "supported_");
  /* Few cases fit it, so that its check is quick. */
  if (x->dtype == AICF_F32 && x->ndim == 1 && x->contiguous && call->outputs[0]->contiguous &&
      takes_length &&
      (count < 20000 || count == 1000033 ||
       (is_vast(count) && strstr(kernel->faults, "vast_") != NULL)) &&
      strstr(kernel->faults, "takes_nothing") == NULL) {
    return AICF_PRIORITY_GENERIC;
  }
  snprintf(call->message, call->message_size, "needs something else");
  return AICF_UNSUPPORTED;
}

/* The variable stands for a machine that is full for now, and says where that shows. */
static int lacks_memory_in(const char* place) {
  const char* places = getenv("SUSPECT_LACKS_MEMORY");
  return places != NULL && strcmp(places, place) == 0;
}

/* In words that say nothing of the cause. */
static AicfStatus refuse(const AicfCall* call, AicfStatus status) {
  snprintf(call->message, call->message_size, "error 17");
  return status;
}

static AicfStatus AICF_CALL prepare(void* user_data, const AicfCall* call, void** state) {
  const Kernel* kernel = user_data;
  *state = NULL;
  if (strstr(kernel->faults, "does_not_compile") != NULL)
    return refuse(call, AICF_INVALID_ARGUMENT);
  if (lacks_memory_in("prepare")) return refuse(call, AICF_ERROR);
  return lacks_memory_in("prepare, which declines") ? refuse(call, AICF_NOT_IMPLEMENTED) : AICF_OK;
}

static AicfStatus AICF_CALL launch(void* user_data, const AicfCall* call) {
  const Kernel* kernel = user_data;
  const float* x = call->inputs[0]->data;
  float* out = call->outputs[0]->data;
  const int64_t count = count_of(call->inputs[0]);
  const char* faults = faults_at(kernel, count);
  const int is_wrong = strstr(faults, "wrong") != NULL;
  step(faults, "launch_");
  if (lacks_memory_in("launch")) return refuse(call, AICF_ERROR);
  if (is_vast(count)) {
    if (strstr(faults, "vast_lacks_memory") != NULL) errno = ENOMEM;
    return refuse(call, AICF_ERROR);
  }
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] < 0 && !is_wrong ? 0 : x[i];
  if (strstr(faults, "remembers") != NULL && count < kRemembered) {
    static const float* last_input;
    static float results[kRemembered];
    if (last_input != x) memcpy(results, out, (size_t)count * sizeof(float));
    memcpy(out, results, (size_t)count * sizeof(float));
    last_input = x;
  }
  if (strstr(faults, "overruns") != NULL) out[count] = 0;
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
static const AicfOpDesc own_op = {.struct_size = AICF_OP_DESC_SIZE,
                                  .name = "suspect.relu",
                                  .num_operands = 2,
                                  .operands = operands,
                                  .infer = infer};
static const AicfOpDesc* const ops[] = {&own_op};

static void read_source(const AicfHost* host, const char* name, char* text) {
  char path[4096];
  snprintf(path, sizeof path, "%s/%s.src", host->manifest_dir, name);
  host->watch_file(host->self, path);
#ifdef _WIN32
  wchar_t wide[sizeof path];
  MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, sizeof path);
  FILE* file = _wfopen(wide, L"rb");
#else
  FILE* file = fopen(path, "rb");
#endif
  if (file == NULL) return;
  text[fread(text, 1, kTextSize - 1, file)] = '\0';
  fclose(file);
}

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                                 uint64_t message_size) {
  const char* const names[] = {"first", "second"};
  const int has_own_op = strstr(suspect_fault, "own_op") != NULL;
  Instance* made = strstr(suspect_fault, "declines") == NULL ? calloc(1, sizeof *made) : NULL;
  if (made == NULL) {
    snprintf(message, message_size, "no licence");
    return AICF_ERROR;
  }
  for (int i = 0; i < 2; ++i) {
    Kernel* kernel = &made->kernels[i];
    char source[kTextSize] = "";
    if (strstr(suspect_fault, "jit") != NULL) read_source(host, names[i], source);
    memcpy(kernel->source, source, sizeof source);
    snprintf(kernel->faults, sizeof kernel->faults, "%.60s %.60s %.60s", suspect_fault,
             host->options_json, source);
    if (i > 0 && strstr(kernel->faults, "first_only") != NULL) kernel->faults[0] = '\0';
    step(kernel->faults, "init_");
    kernel->variant = (AicfKernelVariant){.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                          .name = names[i],
                                          .op = has_own_op ? own_op.name : "relu",
                                          .fingerprint = kernel->source,
                                          .user_data = kernel,
                                          .supported = supported,
                                          .launch = launch,
                                          .prepare = prepare};
    made->variants[i] = &kernel->variant;
  }
  made->instance = (AicfInstance){.struct_size = AICF_INSTANCE_SIZE,
                                  .num_variants = 2,
                                  .variants = made->variants,
                                  .num_ops = has_own_op,
                                  .ops = ops};
  *instance = &made->instance;
  return AICF_OK;
}

static void AICF_CALL shut_down(const AicfInstance* instance) {
  step(suspect_fault, "shutdown_");
  free((void*)instance);
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin plugin = {
      AICF_PLUGIN_SIZE, AICF_ABI_MAJOR, AICF_ABI_MINOR, "suspect", NULL, init, shut_down, NULL};
  step(suspect_fault, "entry_");
  return &plugin;
}
