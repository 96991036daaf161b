/* Stands in for a cuDNN that is too old for the cudnn plugin. */
#include <stddef.h>

size_t cudnnGetVersion(void) { return 90100; }
