#pragma once

#include "../emulator.h"

typedef struct {
    void *data;
    size_t size;
} DataBuffer;

typedef struct {
    int32_t dtype, format, rank;
    int64_t dims[MAX_RANK];
} TensorDesc;

TensorDesc *tensor_desc_new(int32_t dtype, int32_t rank, const int64_t *dims, int32_t format);
