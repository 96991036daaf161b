// Functions in tvm-ffi's ABI, for the CPU. Tensors are contiguous and of f32, but for indices.
#include <tvm/ffi/c_api.h>

#define EXPORT(name) \
  int __tvm_ffi_##name(void* self, const TVMFFIAny* args, int32_t count, TVMFFIAny* result)

static const DLTensor* tensor(TVMFFIAny any) {
  return (const DLTensor*)((const char*)any.v_obj + sizeof(TVMFFIObject));
}

static int64_t elements(TVMFFIAny any) {
  int64_t count = 1;
  for (int dim = 0; dim < tensor(any)->ndim; ++dim) count *= tensor(any)->shape[dim];
  return count;
}

// out += x * factor
EXPORT(add_scaled) {
  const float* x = tensor(args[0])->data;
  float* out = tensor(args[1])->data;
  for (int64_t i = 0, n = elements(args[1]); i < n; ++i) out[i] += x[i] * (float)args[2].v_float64;
  return 0;
}

// The largest of each row, and the last place that has it, plus a shift.
EXPORT(last_largest) {
  const float* x = tensor(args[0])->data;
  float* values = tensor(args[1])->data;
  int64_t* places = tensor(args[2])->data;
  const int64_t n = tensor(args[0])->shape[1];
  for (int64_t row = 0; row < elements(args[1]); ++row, x += n) {
    int64_t best = 0;
    for (int64_t i = 0; i < n; ++i) best = x[i] >= x[best] ? i : best;
    values[row] = x[best];
    places[row] = (best + args[3].v_int64) % n;
  }
  return 0;
}

EXPORT(take) {
  const float* table = tensor(args[0])->data;
  const int32_t* ids = tensor(args[1])->data;
  float* out = tensor(args[2])->data;
  for (int64_t i = 0; i < elements(args[2]); ++i) out[i] = table[ids[i]];
  return 0;
}

EXPORT(refuse) {
  TVMFFIErrorSetRaisedFromCStr("ValueError", "not today");
  return -1;
}
