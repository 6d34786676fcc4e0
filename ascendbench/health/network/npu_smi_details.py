"""Reading the saved output of `npu-smi info -t topo`, `-t common` and `-t health`."""

import re
from typing import NamedTuple

from ascendbench.health.network.hccn_output import LONGEST_LINE

_CARD = re.compile(r"(?:NPU|Phy-ID)(\d{1,3})")
_FIELD = re.compile(r"\s*([A-Za-z][\w ()%-]*?)?\s+: (.*)")


class Topology(NamedTuple):
    """How the cards of a server reach each other, such as `HCCS`, `SIO` or `PIX`, and their nearest cores."""

    paths: dict[tuple[int, int], str]
    cores: dict[int, str]


def parse_topology(text: str) -> Topology:
    """Reads the table of `npu-smi info -t topo`. A text without one gives an empty result."""
    topology, columns = Topology({}, {}), list[int]()
    for line in text.splitlines():
        words = line[:LONGEST_LINE].split()
        cards = [int(match[1]) for match in map(_CARD.fullmatch, words) if match]
        if len(cards) > 1:
            columns = cards
        elif cards and _CARD.fullmatch(words[0]) and len(words) > len(columns) > 0:
            cells = zip(columns, words[1:], strict=False)
            topology.paths.update({(cards[0], other): path for other, path in cells if other != cards[0]})
            if len(words) > len(columns) + 1:
                topology.cores[cards[0]] = words[len(columns) + 1]
    return topology


def parse_fields(text: str) -> dict[str, str]:
    """Reads the `name : value` lines of one chip. A line without a name goes on with the value before it.

    Of two lines with one name the first counts, since the card's controller follows the chip and repeats some.
    """
    fields: dict[str, str] = {}
    name = None
    for match in filter(None, (_FIELD.fullmatch(line[:LONGEST_LINE]) for line in text.splitlines())):
        if match[1]:
            name = None if match[1] in fields else match[1]
        if name:
            fields[name] = f"{fields.get(name, '')}\n{match[2]}".strip()
    return fields
