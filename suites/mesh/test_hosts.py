"""The hosts of a run, two at a time. It is part of a run only under torchrun, with three hosts or more."""

from collections.abc import Callable

import pytest


@pytest.mark.all_hosts
def test_each_host(try_hosts_in_pairs: Callable[[], None]) -> None:
    """Each host works with another, and as fast as the rest."""
    try_hosts_in_pairs()
