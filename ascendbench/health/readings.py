"""One chip's state at one moment."""

import msgspec


class Reading(msgspec.Struct, kw_only=True):
    """What could not be read is None, and `unread` says why."""

    id: int
    """As in options and reports."""
    card: int | None = None
    chip: int | None = None
    physical_id: int | None = None
    logic_id: int | None = None
    index: int | None = None
    """In a process, which may not see it."""
    name: str = ""
    bus_id: str | None = None
    health: str | None = None
    """OK, Warning, Alarm, Critical, UNKNOWN or Missing."""
    errors: list[str] = []
    temperature: float | None = None
    power: float | None = None
    mhz: int | None = None
    rated_mhz: int | None = None
    memory_total_mb: int | None = None
    memory_used_mb: int | None = None
    single_bit_errors: int | None = None
    double_bit_errors: int | None = None
    """Since the card started."""
    isolated_pages: int | None = None
    pcie: str | None = None
    best_pcie: str | None = None
    processes: list[int] | None = None
    unread: dict[str, str] = {}
