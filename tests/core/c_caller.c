/* The C API, used from C. */
#include <aicf/aicf.h>

/* Returns "", or the error. */
const char* relu_from_c(float* values, int64_t count, const char* cache_dir) {
  const int64_t stride = 1;
  const AicfTensorDesc tensor = {.struct_size = AICF_TENSOR_DESC_SIZE,
                                 .dtype = AICF_F32,
                                 .data = values,
                                 .shape = &count,
                                 .stride = &stride,
                                 .ndim = 1};
  const AicfTensorDesc* const tensors[] = {&tensor};
  const AicfRequest request = {.struct_size = AICF_REQUEST_SIZE,
                               .op = "relu",
                               .inputs = tensors,
                               .outputs = tensors,
                               .num_inputs = 1,
                               .num_outputs = 1};
  const AicfContextOptions options = {.struct_size = AICF_CONTEXT_OPTIONS_SIZE,
                                      .cache_dir = cache_dir};
  AicfContext* context = NULL;
  AicfStatus status = aicf_context_create(&options, &context);
  if (status == AICF_OK) status = aicf_run(context, &request);
  aicf_context_destroy(context);
  return status == AICF_OK ? "" : aicf_last_error();
}
