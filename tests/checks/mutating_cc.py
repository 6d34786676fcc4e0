"""A C compiler that edits the emulator's files on the way: `CC="python mutating_cc.py CHANGES.json"`.

The result stands for a broken CANN. The changes are those of tests/suites/killers.toml.
"""

import json
import os
import sys
from pathlib import Path

changes_file, *arguments = sys.argv[1:]
changes = json.loads(Path(changes_file).read_text())
for position, source in enumerate(map(Path, arguments)):
    ours = [change for change in changes if source.match(f"csrc/{change['file']}")]
    if ours:
        text = source.read_text()
        for change in ours:
            text = text.replace(change["old"], change["new"])
        Path(source.name).write_text(text)
        arguments[position : position + 1] = [source.name, f"-I{source.parent}"]
        break
os.execvp("cc", ["cc", *arguments])
