"""For each process that imports torch_npu, writes to $STARTS_FILE when it began and when that import ended."""

import importlib.machinery
import os
import sys
import time

BEGAN = time.time()


class Finder:
    def find_spec(self, name, path=None, target=None):
        if name != "torch_npu":
            return None
        spec = importlib.machinery.PathFinder.find_spec(name, path)
        load = spec.loader.exec_module

        def load_and_tell(module):
            load(module)
            with open(os.environ["STARTS_FILE"], "a") as file:
                print(BEGAN, time.time(), file=file)

        spec.loader.exec_module = load_and_tell
        return spec


sys.meta_path.insert(1, Finder())  # after the emulator's own, which asks the others
