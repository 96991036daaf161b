/* The plugin "swap", with the one variant swap/relu. Its good builds are both right, and are told
 * apart by the sign of the zero that a negative input gives. It logs each step of its life, so a
 * test sees them in its log callback, and can hold one up there. */
#include <aicf/abi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(FIXTURE_minus)
#define BUILD "minus"
#define ZERO (-0.0F)
#elif defined(FIXTURE_wrong)
#define BUILD "wrong"
#define ZERO 1.0F
#else
#define BUILD "plus"
#define ZERO 0.0F
#endif

/* First inputs that make a launch log, and fail. */
#define LOUD 12345.0F
#define FATAL 54321.0F

int from_dependency(void);

typedef struct Instance {
  AicfInstance instance;
  AicfKernelVariant variant;
  const AicfKernelVariant* variants[1];
  const AicfHost* host;
} Instance;

static void say(const void* self, const char* step) {
  const AicfHost* host = ((const Instance*)self)->host;
  host->log(host->self, AICF_LOG_DEBUG, step);
}

static AicfPriority AICF_CALL supported(void* self, const AicfCall* call) {
  (void)self;
  const AicfTensorDesc* x = call->inputs[0];
  const int fits = x->dtype == AICF_F32 && x->contiguous && call->outputs[0]->contiguous;
  if (!fits) snprintf(call->message, call->message_size, "takes contiguous f32 alone");
  return fits ? AICF_PRIORITY_GENERIC : AICF_UNSUPPORTED;
}

static AicfStatus AICF_CALL prepare(void* self, const AicfCall* call, void** state) {
  (void)call;
  say(self, "prepare " BUILD);
  *state = malloc(sizeof self);
  if (*state == NULL) return AICF_ERROR;
  *(void**)*state = self;
  return AICF_OK;
}

static void AICF_CALL release(void* self, void* state) {
  if (*(void**)state != self) abort();
  free(state);
}

static AicfStatus AICF_CALL launch(void* self, const AicfCall* call) {
  const AicfTensorDesc* input = call->inputs[0];
  const float* x = input->data;
  float* out = call->outputs[0]->data;
  if (x[0] == LOUD) say(self, "launch " BUILD);
  if (x[0] == FATAL || *(void**)call->state != self) return AICF_ERROR;
  int64_t count = 1;
  for (int32_t i = 0; i < input->ndim; ++i) count *= input->shape[i];
  for (int64_t i = 0; i < count; ++i) out[i] = x[i] < 0 ? ZERO : x[i];
  return AICF_OK;
}

#ifdef FIXTURE_with_op
static AicfStatus AICF_CALL infer(void* self, const AicfCall* call, AicfInference* result) {
  (void)self;
  const AicfTensorDesc* x = call->inputs[0];
  result->set_output(result->self, 0, x->dtype, x->ndim, x->shape);
  return AICF_OK;
}
static const AicfOperandDesc kX = {AICF_OPERAND_DESC_SIZE, AICF_ROLE_IN, "x", 0};
static const AicfOperandDesc kOut = {AICF_OPERAND_DESC_SIZE, AICF_ROLE_OUT, "out", 0};
static const AicfOperandDesc* const kOperands[] = {&kX, &kOut};
static const AicfOpDesc kOp = {.struct_size = AICF_OP_DESC_SIZE,
                               .name = "test.relu",
                               .num_operands = 2,
                               .operands = kOperands,
                               .infer = infer};
static const AicfOpDesc* const kOps[] = {&kOp};
#endif

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** made, char* message,
                                 uint64_t message_size) {
#if defined(FIXTURE_crashing)
  abort();
#elif defined(FIXTURE_hanging)
  for (volatile int waiting = 1; waiting;) {
  }
#elif defined(FIXTURE_dependent)
  from_dependency();
#endif
  if (strstr(host->options_json, "sources") != NULL) host->watch_file(host->self, "sources");
  if (strstr(host->options_json, "fail") != NULL) {
    snprintf(message, message_size, "it was told to");
    return AICF_ERROR;
  }
  Instance* self = malloc(sizeof(Instance));
  if (self == NULL) return AICF_ERROR;
  *self = (Instance){.instance = {.struct_size = AICF_INSTANCE_SIZE,
                                  .num_variants = 1,
                                  .variants = self->variants,
                                  .user_data = self},
                     .variant = {.struct_size = AICF_KERNEL_VARIANT_SIZE,
                                 .name = "relu",
                                 .op = "relu",
                                 .user_data = self,
                                 .supported = supported,
                                 .prepare = prepare,
                                 .release = release,
                                 .launch = launch},
                     .variants = {&self->variant},
                     .host = host};
#ifdef FIXTURE_with_op
  self->instance.ops = kOps;
  self->instance.num_ops = 1;
  self->variant.op = kOp.name;
#endif
  say(self, "init " BUILD);
  *made = &self->instance;
  return AICF_OK;
}

static void AICF_CALL end(const AicfInstance* instance) {
  say(instance->user_data, "shutdown " BUILD);
  free(instance->user_data);
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin plugin = {.struct_size = AICF_PLUGIN_SIZE,
                                    .abi_major = AICF_ABI_MAJOR,
                                    .name = "swap",
                                    .init = init,
                                    .shutdown = end};
  return &plugin;
}
