/* A library that is not a plugin. On Linux it leaves a mark when its code runs. */
#include <stdlib.h>

#ifdef _WIN32
__declspec(dllexport) int from_dependency(void);
#else
__attribute__((constructor)) static void mark(void) { setenv("DEPENDENCY_RAN", "yes", 1); }
#endif

int from_dependency(void) { return 1; }
