"""A C compiler that breaks the emulator on the way: `CC="python mutating_cc.py NAME"`. It stands for a broken CANN."""

import os
import sys
from pathlib import Path

# By name: the file, what it holds, and what it should hold in place of that.
MUTANTS = {
    "data": [
        # The probe copies 256 bytes, and has to pass.
        ("copies.c", "if (from) maybe_corrupt(stream->device, to, count)", "if (count != 256) *(char *)to += 1"),
        ("events.c", "end->latest->seconds - start->latest->seconds", "0"),
        ("facts.c", "machine.l2_bytes};", "0};"),
    ],
    "control": [
        ("contexts.c", "static __thread Context", "static Context"),
        ("events.c", "await_progress(reached, mark, wait_seconds ? wait_seconds * 1000LL : -1)", "true"),
        ("ipc.c", "? MAP_PRIVATE : MAP_SHARED", "? MAP_SHARED : MAP_PRIVATE"),
    ],
}

name, *arguments = sys.argv[1:]
for position, source in enumerate(map(Path, arguments)):
    changes = [change[1:] for change in MUTANTS[name] if change[0] == source.name]
    if changes:
        text = source.read_text()
        for old, new in changes:
            assert old in text, (source, old)
            text = text.replace(old, new)
        Path(source.name).write_text(text)
        arguments[position : position + 1] = [source.name, f"-I{source.parent}"]
os.execvp("cc", ["cc", *arguments])
