/* The part of an IPC event that processes share. */
#pragma once
#include "../emulator.h"

#include <stdatomic.h>

typedef struct {
    atomic_ullong recorded, reached; /* counts of records: launched by any process, and passed by their streams */
    atomic_bool destroyed;
} Counts;

/* aclrtIpcEventHandle */
typedef struct {
    char bytes[64];
} EventHandle;

/* From shared_new. */
typedef struct {
    Counts *counts;
    EventHandle handle;
} EventCounters;

Status counters_new(EventCounters **out);
Status counters_open(EventHandle handle, EventCounters **out);
