"""Four patterns, each over the same region."""

from collections.abc import Iterator

import pytest
import torch

from ascendbench.testing import Device, Measure, by_level, random_tensor, require

from .region import WORDS, Region

SHARE = by_level(quick=0.02, standard=0.5, full=0.92)


@pytest.fixture
def region(device: Device) -> Iterator[Region]:
    require(device, "host_link")  # the host's own memory is not ours to fill
    yield (region := Region(device, SHARE))
    vars(region).clear()


@pytest.mark.together
def test_address_in_address(region: Region, measure: Measure) -> None:
    """A word that holds another's address points at the address lines, or at the card's page tables."""
    region.use(torch.arange(WORDS, dtype=torch.int32))

    region.fill_and_compare(lambda base, number: base ^ (number * WORDS + number // 1024) % (1 << 31))

    region.assert_no_errors()
    covered = 100 * region.nbytes / region.free
    measure.record("share covered", covered, "%", better="higher", method=f"{region.nbytes >> 20} MiB of what was free")


def test_walking_bits(region: Region) -> None:
    """The same bit wrong in many words points at a data line."""
    for step in range(0, 32, by_level(quick=32, standard=8, full=1)):
        region.use((1 << (torch.arange(32) + step) % 32).to(torch.int32).repeat(WORDS // 32))
        region.fill_and_compare(lambda base, _: base)
        region.fill_and_compare(lambda base, _: ~base)

    region.assert_no_errors()


def test_moving_inversions(region: Region) -> None:
    """A bit that is wrong in one place points at a cell that is stuck, or that its neighbours disturb."""
    for word in by_level(quick=[0x55555555], standard=[0, 0x55555555], full=[0, 0x55555555, 0x33333333, 0x0F0F0F0F]):
        region.use(torch.full((WORDS,), word, dtype=torch.int32))
        plain, inverse = (lambda base, _: base), (lambda base, _: ~base)
        for number in region.numbers:
            region.write(number, plain)
        for numbers, found, left in ((region.numbers, plain, inverse), (reversed(region.numbers), inverse, plain)):
            for number in numbers:
                region.compare(number, found)
                region.write(number, left)

    region.assert_no_errors()


def test_random_data(region: Region) -> None:
    """Errors that only random data shows point at marginal timing or voltage."""
    for _ in range(by_level(quick=1, standard=2, full=8)):
        region.use(random_tensor(WORDS, dtype=torch.int32))
        keys = random_tensor(len(region.numbers), dtype=torch.int32).tolist()
        region.fill_and_compare(lambda base, number, keys=keys: base ^ keys[number])  # type: ignore[misc]

    region.assert_no_errors()
