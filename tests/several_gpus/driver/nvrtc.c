/* A stand-in for NVRTC, whose CUBIN is the source itself. */
#include <stdlib.h>
#include <string.h>

int nvrtcVersion(int *major, int *minor) {
    *major = 12;
    *minor = 0;
    return 0;
}

int nvrtcGetNumSupportedArchs(int *count) {
    *count = 1;
    return 0;
}

int nvrtcGetSupportedArchs(int *architectures) {
    architectures[0] = 90;
    return 0;
}

int nvrtcCreateProgram(char **program, const char *source, const char *, int, const char **,
                       const char **) {
    *program = strdup(source);
    return *program == NULL;
}

int nvrtcCompileProgram(char *, int, const char **) { return 0; }

int nvrtcGetCUBINSize(char *program, size_t *size) {
    *size = strlen(program);
    return 0;
}

int nvrtcGetCUBIN(char *program, char *binary) {
    memcpy(binary, program, strlen(program));
    return 0;
}

int nvrtcDestroyProgram(char **program) {
    free(*program);
    return 0;
}
