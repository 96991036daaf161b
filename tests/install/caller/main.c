/* The least that a C program built with pkg-config's flags can do. */
#include <aicf/aicf.h>
#include <stdio.h>

int main(void) { return puts(aicf_version()) < 0; }
