/* The calls of libnvrtc that must give an answer. Every program compiles to an empty string, with an empty log. */
#include <stddef.h>

#define UNUSED __attribute__((unused))

int nvrtcGetPTXSize(UNUSED void *program, size_t *bytes) { *bytes = 1; return 0; }
int nvrtcGetPTX(UNUSED void *program, char *text) { *text = 0; return 0; }
int nvrtcGetProgramLogSize(UNUSED void *program, size_t *bytes) { *bytes = 1; return 0; }
int nvrtcGetProgramLog(UNUSED void *program, char *text) { *text = 0; return 0; }
