/* A library that is not a plugin. Tests make other builds of it by changing its text. When its code
 * runs, it makes the file that DEPENDENCY_MARK names. */
#include <stdio.h>
#include <stdlib.h>

#ifdef _WIN32
__declspec(dllexport) int from_dependency(void);
#else
__attribute__((constructor)) static void mark(void) {
  const char* path = getenv("DEPENDENCY_MARK");
  FILE* file = path != NULL ? fopen(path, "w") : NULL;
  if (file != NULL) fclose(file);
}
#endif

static volatile char text[] = "BUILD=1";

int from_dependency(void) { return text[6] - '0'; }
