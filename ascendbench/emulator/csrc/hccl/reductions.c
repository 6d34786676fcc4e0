/* The arithmetic of HCCL's reductions. 16-bit floats are combined in float32 and rounded once. */
#include "hccl.h"

#include <math.h>
#include <string.h>

#define BLOCK 1024

size_t hccl_element_size(int32_t dtype) {
    static const uint8_t sizes[] = {1, 2, 4, 2, 4, 8, 8, 1, 2, 4, 8, 2};
    return dtype >= 0 && (size_t)dtype < sizeof sizes && (dtype != HCCL_DATA_TYPE_BFP16 || machine.bfloat16_ok)
               ? sizes[dtype]
               : 0;
}

typedef union {
    float value;
    uint32_t bits;
} Word;

static float from_bfloat(uint16_t bits) { return (Word){.bits = (uint32_t)bits << 16}.value; }

static uint16_t to_bfloat(float value) {
    uint32_t bits = (Word){value}.bits;
    return isnan(value) ? 0x7fc0 : (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static float from_half(uint16_t bits) {
    float size = (Word){.bits = (uint32_t)(bits & 0x7fff) << 13}.value * 0x1p112f;
    if ((bits & 0x7c00) == 0x7c00) size = bits & 0x3ff ? NAN : INFINITY;
    return bits >> 15 ? -size : size;
}

static uint16_t to_half(float value) {
    uint32_t sign = (Word){value}.bits >> 16 & 0x8000, bits = (Word){fabsf(value)}.bits;
    if (!(fabsf(value) < 65520)) return (uint16_t)(sign | (isnan(value) ? 0x7e00 : 0x7c00));
    if (fabsf(value) < 0x1p-14f) return (uint16_t)(sign | (uint32_t)lrintf(fabsf(value) * 0x1p24f));
    return (uint16_t)(sign | (bits - (112U << 23) + 0xfff + (bits >> 13 & 1)) >> 13);
}

#define SAME(value) (value)
#define COMBINE(expression) for (size_t i = 0; i < count; i++) total[i] = (expression)

/* Integers wrap, so they are added and multiplied without a sign. */
#define REDUCTION(Stored, Wide, Wrapping, load, store) \
    for (size_t start = 0; start < elements; start += BLOCK) { \
        size_t count = elements - start < BLOCK ? elements - start : BLOCK; \
        const Stored *row = (const Stored *)rows + start; \
        Wide total[BLOCK]; \
        COMBINE(load(row[i])); \
        for (size_t left = row_count; --left;) { \
            row += elements; \
            if (operation == HCCL_REDUCE_SUM) COMBINE((Wide)((Wrapping)total[i] + (Wrapping)load(row[i]))); \
            if (operation == HCCL_REDUCE_PROD) COMBINE((Wide)((Wrapping)total[i] * (Wrapping)load(row[i]))); \
            if (operation == HCCL_REDUCE_MAX) COMBINE(total[i] > load(row[i]) ? total[i] : load(row[i])); \
            if (operation == HCCL_REDUCE_MIN) COMBINE(total[i] < load(row[i]) ? total[i] : load(row[i])); \
        } \
        for (size_t i = 0; i < count; i++) ((Stored *)to)[start + i] = (Stored)store(total[i]); \
    } \
    break

void reduce_rows(char *to, const char *rows, size_t row_count, size_t elements, int32_t dtype, int32_t operation) {
    switch (dtype) {
    case HCCL_DATA_TYPE_INT8: REDUCTION(int8_t, int32_t, uint32_t, SAME, SAME);
    case HCCL_DATA_TYPE_INT16: REDUCTION(int16_t, int32_t, uint32_t, SAME, SAME);
    case HCCL_DATA_TYPE_INT32: REDUCTION(int32_t, int32_t, uint32_t, SAME, SAME);
    case HCCL_DATA_TYPE_INT64: REDUCTION(int64_t, int64_t, uint64_t, SAME, SAME);
    case HCCL_DATA_TYPE_FP16: REDUCTION(uint16_t, float, float, from_half, to_half);
    case HCCL_DATA_TYPE_BFP16: REDUCTION(uint16_t, float, float, from_bfloat, to_bfloat);
    case HCCL_DATA_TYPE_FP32: REDUCTION(float, float, float, SAME, SAME);
    }
}
