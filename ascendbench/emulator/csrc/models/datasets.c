/* Datasets. One owns its tensor descriptors, and neither its data buffers nor their memory. */
#include "models.h"

#include <stdlib.h>

API Dataset *aclmdlCreateDataset(void) {
    CANN_CALL_OR(NULL);
    return handle_new(DATASETS, sizeof(Dataset));
}

void dataset_set_desc(Dataset *dataset, size_t index, const TensorDesc *desc) {
    TensorDesc *before = dataset->descs[index];
    dataset->descs[index] = desc ? tensor_desc_new(desc->dtype, desc->rank, desc->dims, desc->format) : NULL;
    if (handle_is_live(TENSOR_DESCS, before)) handle_free(TENSOR_DESCS, before);
}

API Status aclmdlDestroyDataset(Dataset *dataset) {
    CANN_CALL;
    TRY(handle_check(DATASETS, dataset));
    for (size_t i = 0; i < dataset->count; i++)
        if (dataset->descs[i] && handle_check(TENSOR_DESCS, dataset->descs[i]))
            return fail(ACL_ERROR_INVALID_PARAM, "the dataset's own descriptor %zu was destroyed by the caller", i);
    for (size_t i = 0; i < dataset->count; i++) dataset_set_desc(dataset, i, NULL);
    free(dataset->buffers);
    free(dataset->descs);
    handle_free(DATASETS, dataset);
    return ACL_SUCCESS;
}

API Status aclmdlAddDatasetBuffer(Dataset *dataset, DataBuffer *buffer) {
    CANN_CALL;
    TRY(handle_check(DATASETS, dataset));
    TRY(handle_check(DATA_BUFFERS, buffer));
    size_t index = dataset->count++;
    dataset->buffers = checked(realloc(dataset->buffers, dataset->count * sizeof *dataset->buffers));
    dataset->descs = checked(realloc(dataset->descs, dataset->count * sizeof *dataset->descs));
    dataset->buffers[index] = buffer;
    dataset->descs[index] = NULL;
    return ACL_SUCCESS;
}

API size_t aclmdlGetDatasetNumBuffers(const Dataset *dataset) {
    CANN_CALL_OR(0);
    return handle_check(DATASETS, dataset) ? 0 : dataset->count;
}

static Status check_index(const Dataset *dataset, size_t index) {
    TRY(handle_check(DATASETS, dataset));
    return index < dataset->count ? ACL_SUCCESS : fail(ACL_ERROR_INVALID_PARAM, "the dataset has no buffer %zu", index);
}

Status dataset_buffer(const Dataset *dataset, size_t index, DataBuffer **out) {
    TRY(check_index(dataset, index));
    return handle_check(DATA_BUFFERS, *out = dataset->buffers[index]);
}

API DataBuffer *aclmdlGetDatasetBuffer(const Dataset *dataset, size_t index) {
    CANN_CALL_OR(NULL);
    return check_index(dataset, index) ? NULL : dataset->buffers[index];
}

API Status aclmdlSetDatasetTensorDesc(Dataset *dataset, TensorDesc *desc, size_t index) {
    CANN_CALL;
    TRY(check_index(dataset, index));
    if (desc) TRY(handle_check(TENSOR_DESCS, desc));
    dataset_set_desc(dataset, index, desc);
    return ACL_SUCCESS;
}

API TensorDesc *aclmdlGetDatasetTensorDesc(const Dataset *dataset, size_t index) {
    CANN_CALL_OR(NULL);
    return check_index(dataset, index) ? NULL : dataset->descs[index];
}
