"""The flags that a user adds to atc's command line, and which of our own flags they replace."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from ascendbench.errors import InputError

GEAR_FLAGS = ("dynamic_batch_size", "dynamic_image_size", "dynamic_dims")
_PRECISION_FLAGS = ("precision_mode", "precision_mode_v2")
_FILE_FLAGS = (
    *("cluster_config", "compress_weight_conf", "compression_optimize_conf", "customize_dtypes", "fusion_switch_file"),
    *("insert_op_conf", "keep_dtype", "modify_mixlist", "op_debug_config", "op_name_map", "op_precision_mode"),
)
# atc writes to these, or they are folders. So their content is no part of the cache's key.
_PLACE_FLAGS = ("check_report", "debug_dir", "mdl_bank_path", "op_bank_path", "op_compiler_cache_dir")
_FLAG = re.compile(r"--?([A-Za-z][\w-]*)(?:=(.*))?", re.DOTALL)


class AtcFlags:
    """A user's words for atc, as `--name=value` or `--name value`. Raises `InputError` for those that cannot work."""

    def __init__(self, words: Sequence[str]) -> None:
        self.values: dict[str, str | None] = {}
        """It is None for a flag that was given no value."""
        waiting = None
        for word in map(os.fspath, words):
            if match := _FLAG.fullmatch(word):
                name = match[1].replace("-", "_")
                self.values[name] = match[2]
                waiting = name if match[2] is None else None
            elif waiting:
                self.values[waiting], waiting = word, None
            else:
                raise InputError(f"{word!r} follows no flag of atc; write --name=value, and quote a value with blanks")
        self.output = self.values.pop("output", None)
        """The name that the user wants for the result, without its suffix."""
        if "model" in self.values:
            raise InputError("leave out atc's --model; the model is the first argument of convert")
        if self.values.get("external_weight", "0") != "0":
            raise InputError("convert makes one file, so it cannot take atc's --external_weight; run atc itself")
        self.files: list[Path] = []
        """The files that atc will read."""
        for name, value in self.values.items():
            if value:
                self.values[name] = self._locate(name, value)

    def _locate(self, name: str, value: str) -> str:
        """Makes a path absolute, since atc runs in a folder of its own. Any other value is returned as it is."""
        path = Path(os.path.expanduser(value)).absolute()
        if name in _PLACE_FLAGS:
            return str(path)
        # A newer atc has flags that are not listed here. The suffix keeps --log=error apart from a file named error.
        if os.path.isfile(path) and (name in _FILE_FLAGS or path.suffix):
            self.files.append(path)
            return str(path)
        if name in _FILE_FLAGS:
            raise InputError(f"the file {path}, which is given to atc's --{name}, does not exist")
        return value

    @property
    def precision(self) -> str | None:
        """The precision mode that the user gave to atc, under either of its flags."""
        return next(filter(None, map(self.values.get, _PRECISION_FLAGS)), None)

    def over(self, ours: Mapping[str, str]) -> list[str]:
        """Returns the words for atc: our flags that have a value and that the user's do not replace, and the user's."""
        replaced = set(self.values)
        for rivals in (GEAR_FLAGS, _PRECISION_FLAGS):
            if replaced.intersection(rivals):
                replaced.update(rivals)
        flags = {name: value for name, value in ours.items() if value and name not in replaced} | self.values
        return [f"--{name}" if value is None else f"--{name}={value}" for name, value in flags.items()]
