/* HCCL. A communicator is one anonymous file that all its ranks map, with a channel for each ordered pair of them. */
#pragma once

#include "../driver/network.h"

#include <stdatomic.h>

#define CHANNEL_BYTES (256 << 10)

typedef struct {
    _Atomic uint32_t bell; /* rung when one of its channels has moved */
    _Atomic uint32_t joined;
    int device;
    uint64_t host;
    bool port_is_up, uses_tls;
} Member;

/* It carries one message at a time. The counts only grow. */
typedef struct {
    _Atomic uint64_t offered, accepted; /* messages */
    _Atomic uint64_t written, read;     /* bytes */
    uint64_t bytes, kind;
    double sender_clock, receiver_clock, slowdown;
    char data[CHANNEL_BYTES];
} Channel;

typedef struct {
    _Atomic uint32_t size;
    Member members[MAX_DEVICES];
    Channel channels[];
} Segment;

/* From shared_new, so that queued work keeps it. */
typedef struct {
    Segment *segment;
    uint32_t rank, size;
    Device *device;
    _Atomic Status error;
    atomic_bool closed;
} Link;

typedef struct {
    Link *link;
} Communicator;

typedef struct {
    bool sends;
    uint32_t peer;
    char *data;
    size_t bytes;
} Transfer;

/* communicators.c */
double timeout_seconds(const char *variable, double otherwise);
Status check_wiring(const Member *members, uint32_t count);
void ring(Member *member);
void await_bell(Member *member, uint32_t seen);

/* exchange.c. `kind` must be the same at both ends. Called without the lock. */
Status exchange(Link *link, const Transfer *transfers, size_t count, uint64_t kind, double *clock);

/* reductions.c */
size_t hccl_element_size(int32_t dtype);
void reduce_rows(char *to, const char *rows, size_t row_count, size_t elements, int32_t dtype, int32_t operation);
