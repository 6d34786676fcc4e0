"""Kernels for the emulator."""

import functools
import tempfile
from pathlib import Path

from product import command

SOURCE = r"""
#include <stdint.h>
#include <string.h>
#include <unistd.h>
typedef struct { char *out; char rest[]; } Arguments;
int echo(const Arguments *a, uint32_t block, uint32_t blocks) { memcpy(a->out, a->rest, 32); return 0; }
int count(const Arguments *a, uint32_t block, uint32_t blocks) { a->out[block] += blocks; return 0; }
int trap(const void *a, uint32_t block, uint32_t blocks) { return 1; }
int slow(const void *a, uint32_t block, uint32_t blocks) { usleep(300000); return 0; }
""" + "".join(f"int mark{n}(const Arguments *a) {{ a->out[{n}] = {n + 1}; return 0; }}\n" for n in range(50))


@functools.cache
def binary():
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "k.c").write_text(SOURCE)
        assert command("cc", "-shared", "-fPIC", "-o", "k.so", "k.c", cwd=folder).returncode == 0
        return Path(folder, "k.so").read_bytes()
