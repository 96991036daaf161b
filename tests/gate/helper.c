/* A library on which a build of suspect.c depends, and whose own fault that build takes on. */
#include <stdlib.h>
#include <string.h>

char helper_fault[128] = "FAULT=none";

__attribute__((constructor)) static void start(void) {
  if (strstr(helper_fault, "constructor") != NULL) abort();
}
