/* Memory that lasts until the last task or handle that refers to it is gone. */
#include "emulator.h"

#include <stdlib.h>

typedef struct {
    _Alignas(max_align_t) int references;
    void (*finish)(void *);
} Header;

void *shared_new(size_t size, void (*finish)(void *)) {
    Header *header = checked(calloc(1, sizeof *header + size));
    *header = (Header){1, finish};
    return header + 1;
}

void *shared_hold(void *data) {
    if (data) ((Header *)data - 1)->references++;
    return data;
}

void shared_drop(void *data) {
    Header *header = data ? (Header *)data - 1 : NULL;
    if (!header || --header->references) return;
    if (header->finish) header->finish(data);
    free(header);
}
