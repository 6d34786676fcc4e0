"""The laws can fail: each of these changes to the decision code breaks one in some world."""

import functools
import importlib
import inspect
import itertools
import re
import textwrap

import pytest

from worlds import judge
from worlds.laws import Series, broken_laws
from worlds.world import make_world

MOST_WORLDS = 400
# For each way: the function, a piece of its source, and what takes that piece's place.
WAYS = {
    "a run that did not finish passes": ("results.verdicts:_reasons_to_fail", "not report.complete", "False"),
    "a card that has gone is not missed": ("results.conclusion:conclude", ", *_absences(run, criteria)", ""),
    "a damaged file is passed over": ("results.standing.ledger:Ledger._charge", "latest < file.time", "False"),
    "a host need not run what most do": (
        "results.fleet.expectations:Expectations._lacks",
        "if is_due and",
        "if False and",
    ),
    "a lucky pass clears a corrupting card": ("results.standing.account:_Passes.ends", "not old.is_lasting and ", ""),
    "a shallower pass ends a failure": ("results.standing.account:_Passes._is_as_thorough", ">= old.level", ">= 0"),
    "a narrower pass ends a failure": ("results.standing.account:_Passes._is_as_thorough", "and is_as_wide and", "and"),
    "a wrong date is believed": ("results.standing.reducer:Reducer._run_of", " < time.time() + DAY", ""),
    "no pass ends a failure": ("results.standing.account:Account.add", "self._end_what_has_passed(run)", "pass"),
    "accepting takes cards that are not named": (
        "results.standing.account:Decision.covers",
        "self.devices is None",
        "True",
    ),
    "slow cards vote": ("results.speed.peers:_leaders", "+ reach", "+ math.inf"),
    "slow hosts vote": ("results.fleet.noise:norms", "if is_ahead.any():", "if False:"),
    "a fleet compares no links": ("results.fleet.figures:Figures.rows_of", "if card or len(numbers):", "if card:"),
    "a sample is not extended": ("results.conclusion:conclude", "_to_extend(report, evidence)", "[]"),
    "a failure is not tried again": ("results.conclusion:conclude", "_to_retry(report, criteria)", "[]"),
    "one failure of a user's check names a card": ("results.causes:_unless_unconfirmed", "or was_probed", "or True"),
    "the witness is not tried again": (
        "results.causes:_unless_unconfirmed",
        "has_lost_a_witness = any(map(_has_failed_a_retry, case.runs.right))",
        "witness, has_lost_a_witness = None, False",
    ),
    "a narrow slot is the card's fault": ("results.causes:_slot", "if ratio == 1 or", "if True or"),
    "unlike failures are the stack's": ("results.causes:_alike", "if is_alike and", "if"),
    "one bad link names its ends": ("results.causes:_links", "ends_at_fault(bad, good) & own", "own"),
    "a card above its peak is a standard": ("results.speed.peers:handicaps", "cards_above_a_peak(report)", "{}"),
    "some cards stand for all": ("results.causes:_alike", "not report.left_out", "True"),
    "the first card is the standard": (
        "results.speed.peers:_witnesses",
        "sorted(found, key=lambda witness: witness.badness)",
        "found[:2]",
    ),
    "the order of the files decides": (
        "results.standing.ledger:Ledger.accounts",
        "(run.is_dated, run.time, not run.passed, run.id)",
        "0",
    ),
    "the journal loses its trials": (
        "results.store.journal:replay",
        "Evidence(report, criteria, trials)",
        "Evidence(report, criteria)",
    ),
    "compare passes over the candidate's failures": (
        "results.comparison.behaviour:behaviour",
        "yield from _failures(before, after)",
        "pass",
    ),
    "repeating leaves the history out": (
        "harness.plugin.identity:options_to_repeat",
        '"--history", str(Path(settings.history).absolute())',
        "",
    ),
    "healthy cards must be equal": ("results.speed.rules:tolerance_of", "DEFAULT_TOLERANCE", "0.005"),
}

# A rare breach is looked for in the worlds whose description has these words.
SHOWN_WITH = {
    "a damaged file is passed over": "is_damaged=True",
    "a host need not run what most do": r"hosts=[34].*suites=\((?:'\w+',? ?){1,3}\)",
    "a lucky pass clears a corrupting card": r"hosts=1.*stuck-bit.*range\(\d, \d\)",
    "a shallower pass ends a failure": r"hosts=1.*range\(\d, \d\).*'standard'.*Night",
    "a narrower pass ends a failure": r"hosts=1.*range\(\d, \d\).*Night.*Night.*devices=\(\d",
    "a wrong date is believed": r"hosts=1.*range\(\d, \d\).*has_wrong_date=True",
    "slow cards vote": "cards=[34].*slow-co",
    "a sample is not extended": "stale-share",
    "slow hosts vote": "hosts=[34].*(power-cap|slow-board)",
    "a fleet compares no links": "hosts=[234].*slow-board",
    "one failure of a user's check names a card": "flaky-check|racing-check",
    "the witness is not tried again": "racing-check",
    "a narrow slot is the card's fault": "narrow-slot",
    "unlike failures are the stack's": "stuck-bit",
    "one bad link names its ends": "bad-cable",
    "a card above its peak is a standard": "bad-clock",
    "some cards stand for all": r"(wrong-unit|stale-share|crash).*devices=\(\d",
    "repeating leaves the history out": "hosts=1.*'none'.*(slow-upgrade|power-cap)",
}


def changed(place, old, new):
    """Gives a function of the product, and the code that it would have with that change."""
    module, _, name = place.partition(":")
    function = functools.reduce(getattr, name.split("."), importlib.import_module(f"ascendbench.{module}"))
    source, scope = textwrap.dedent(inspect.getsource(function)), dict(function.__globals__)
    assert old in source
    exec(source.replace(old, new), scope)
    return function, scope[function.__name__].__code__


@pytest.mark.parametrize("way", WAYS)
def test_each_change_still_fits_the_code(way):
    function, code = changed(*WAYS[way])
    assert code != function.__code__


@pytest.mark.acceptance
@pytest.mark.parametrize("way", WAYS)
def test_the_laws_catch(way, monkeypatch, request):
    function, code = changed(*WAYS[way])
    monkeypatch.setattr(function, "__code__", code)
    judge.repeat_of.cache_clear()
    request.addfinalizer(judge.repeat_of.cache_clear)
    worlds = (make_world(seed, is_small=True) for seed in range(100 * MOST_WORLDS))
    likely = (world for world in worlds if re.search(SHOWN_WITH.get(way, ""), repr(world)))
    broken = ((world.seed, broken_laws(Series(world))) for world in itertools.islice(likely, MOST_WORLDS))
    seed, laws = next((each for each in broken if each[1]), (None, {}))
    print(f"{way}: law {sorted(laws)} in world {seed}")
    assert laws
