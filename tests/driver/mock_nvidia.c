/* Stands in for cuBLAS, NVRTC or a cuDNN that is too old, and only tells their versions. */
#include <stddef.h>

size_t cublasLtGetVersion(void) { return 990102; }
size_t cudnnGetVersion(void) { return 90100; }
int nvrtcVersion(int* major, int* minor) {
  *major = 99;
  *minor = 1;
  return 0;
}
