/* A kernel for the emulator: result = scale * x + y. Build one like it with `cc -shared -fPIC`. */
#include <stdint.h>

typedef struct {
    float scale;
    const float *x, *y;
    float *result;
    uint32_t count;
} Arguments;

int axpy(const Arguments *arguments, uint32_t block, uint32_t blocks) {
    for (uint32_t i = block; i < arguments->count; i += blocks)
        arguments->result[i] = arguments->scale * arguments->x[i] + arguments->y[i];
    return 0;
}
