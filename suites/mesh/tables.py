"""The config's `[[layout]]` tables."""

from typing import Literal

import msgspec

from ascendbench.tables import Positive, Table


class LayoutSizes(Table):
    """The parallel sizes of a training job. The check says whether they fit the number of ranks."""

    dp: Positive | None = None
    fsdp: Positive | Literal["auto"] | None = None
    tp: Positive | None = None
    ring: Positive | None = None
    ulysses: Positive | None = None
    ep: Positive | None = None
    efsdp: Positive | Literal["auto"] | None = None
    edp: Positive | None = None
    pp: Positive | None = None

    @property
    def given(self) -> dict[str, int | str]:
        """Gives the sizes that the config states."""
        return {name: size for name, size in msgspec.structs.asdict(self).items() if size}
