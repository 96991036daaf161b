// An op with no signature, as plugins for ABI 1.0 have. Its attribute struct has a gap, and is not
// in the order of the attributes.
//
//   test.blend: out = (x * count + y + eps + steps + shift) * (mode == twice ? 2 : 1)
#include <aicf/abi.h>
#include <stdio.h>
#include <string.h>

typedef struct {
  uint32_t struct_size;
  int32_t mode;
  int64_t reserved;
  double eps;
  int64_t count;
  int64_t steps;
} Attr;

enum { kX, kY, kShift };

static double element(const AicfTensorDesc* tensor, int64_t index) {
  int64_t offset = 0;
  for (int32_t axis = tensor->ndim - 1; axis >= 0; --axis) {
    offset += index % tensor->shape[axis] * tensor->stride[axis];
    index /= tensor->shape[axis];
  }
  return tensor->dtype == AICF_F32 ? ((const float*)tensor->data)[offset]
                                   : ((const double*)tensor->data)[offset];
}

static AicfStatus AICF_CALL infer(void* user_data, const AicfCall* call, AicfInference* result) {
  (void)user_data;
  const AicfTensorDesc* x = call->inputs[kX];
  for (uint32_t i = 0; i < call->num_inputs; ++i) {
    const AicfTensorDesc* input = call->inputs[i];
    if (input == NULL) continue;
    if (input->dtype != (i == kY ? AICF_F64 : AICF_F32) || input->ndim != x->ndim ||
        memcmp(input->shape, x->shape, sizeof(int64_t) * (size_t)x->ndim) != 0) {
      snprintf(call->message, call->message_size, "needs one shape, y in f64 and the rest in f32");
      return AICF_INVALID_ARGUMENT;
    }
  }
  result->set_output(result->self, 0, AICF_F32, x->ndim, x->shape);
  result->sizes[0] = x->ndim;
  return AICF_OK;
}

static AicfStatus AICF_CALL reference(void* user_data, const AicfCall* call,
                                      const AicfReferenceQuery* query) {
  (void)user_data;
  const Attr* attr = call->attr;
  const AicfTensorDesc* shift = call->inputs[kShift];
  for (uint64_t i = 0; i < query->count; ++i) {
    const int64_t at = query->indices[i];
    const double sum = element(call->inputs[kX], at) * (double)attr->count +
                       element(call->inputs[kY], at) + attr->eps + (double)attr->steps +
                       (shift != NULL ? element(shift, at) : 0);
    query->values[i] = sum * (attr->mode + 1);
  }
  return AICF_OK;
}

static const AicfOperandDesc kOperands[] = {
    {AICF_OPERAND_DESC_SIZE, AICF_ROLE_IN, "x", 0},
    {AICF_OPERAND_DESC_SIZE, AICF_ROLE_IN, "y", 0},
    {AICF_OPERAND_DESC_SIZE, AICF_ROLE_IN, "shift", AICF_OPERAND_OPTIONAL},
    {AICF_OPERAND_DESC_SIZE, AICF_ROLE_OUT, "out", 0}};
static const char* const kModes[] = {"once", "twice"};
static const AicfAttrDesc kAttrs[] = {
    {AICF_ATTR_DESC_SIZE, AICF_ATTR_FLOAT, "eps", NULL, 0, offsetof(Attr, eps), AICF_ATTR_RUNTIME},
    {AICF_ATTR_DESC_SIZE, AICF_ATTR_INT, "count", NULL, 0, offsetof(Attr, count),
     AICF_ATTR_RUNTIME},
    {AICF_ATTR_DESC_SIZE, AICF_ATTR_INT, "steps", NULL, 0, offsetof(Attr, steps), 0},
    {AICF_ATTR_DESC_SIZE, AICF_ATTR_ENUM, "mode", kModes, 2, offsetof(Attr, mode), 0}};
static const AicfSizeDesc kRank = {AICF_SIZE_DESC_SIZE, 0, "rank"};
static const Attr kDefaults = {.struct_size = sizeof(Attr), .eps = 0.5, .count = 3};

static const AicfOpDesc kOp = {
    .struct_size = AICF_SIZE_THROUGH(AicfOpDesc, fill),
    .name = "test.blend",
    .description = "a weighted sum",
    .num_operands = 4,
    .num_attrs = 4,
    .num_sizes = 1,
    .num_samples = 2,
    .operands =
        (const AicfOperandDesc* const[]){kOperands, kOperands + 1, kOperands + 2, kOperands + 3},
    .attrs = (const AicfAttrDesc* const[]){kAttrs, kAttrs + 1, kAttrs + 2, kAttrs + 3},
    .sizes = (const AicfSizeDesc* const[]){&kRank},
    .samples = (const char* const[]){"f32:100 f64:100", "f32:4x9 f64:4x9 shift=f32:4x9 mode=twice"},
    .default_attr = &kDefaults,
    .infer = infer,
    .reference = reference,
};

static AicfStatus AICF_CALL init(const AicfHost* host, const AicfInstance** instance, char* message,
                                 uint64_t message_size) {
  (void)host, (void)message, (void)message_size;
  static const AicfOpDesc* const kOps[] = {&kOp};
  static const AicfInstance kInstance = {
      .struct_size = AICF_INSTANCE_SIZE, .ops = kOps, .num_ops = 1};
  *instance = &kInstance;
  return AICF_OK;
}

const AicfPlugin* AICF_CALL aicf_plugin_entry(void) {
  static const AicfPlugin kPlugin = {
      .struct_size = AICF_PLUGIN_SIZE, .abi_major = AICF_ABI_MAJOR, .name = "blend", .init = init};
  return &kPlugin;
}
