/* A library that is not a plugin. It leaves a mark when its code runs. */
#include <stdlib.h>

__attribute__((constructor)) static void mark(void) { setenv("DEPENDENCY_RAN", "yes", 1); }

int from_dependency(void) { return 1; }
