/* How another process reaches what this one shares: an anonymous file, through the exporter's /proc entry. */
#pragma once
#include "../emulator.h"

#include <sys/mman.h>

#define MAX_IMPORTERS 64
#define READ_WRITE (PROT_READ | PROT_WRITE)

/* What an export of memory offers, and to whom. It is kept in a file of its own, which importers hold a lock on. */
typedef struct {
    int data_file, home, importer_count, importers[MAX_IMPORTERS];
    size_t offset, size;
    bool open_to_all, p2p;
} Terms;

/* Only so many bits of an inode's number fit in a shareable handle. */
#define INODE_BITS 22
typedef struct {
    int pid, number;
    unsigned inode;
} FileName;

FileName name_of_file(int file);
int open_named(FileName name);
int open_theirs(int pid, int number);

Status terms_publish(const Terms *terms, int *file);
Status terms_allow(int file, const int32_t *pids, size_t count);
Status terms_accept(FileName name, Device *device, bool enable_peer_access, Terms *terms, int *file);
bool has_importers(int terms_file);
Status map_shared(void *address, int data_file, const Terms *terms, const Device *device, char **out);
