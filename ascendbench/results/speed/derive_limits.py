"""Deriving limits from runs that are known to be good."""

import json
import math
import statistics
from collections import Counter, defaultdict
from collections.abc import Sequence

from ascendbench.results.model import EMULATED_NOTICE, Metric, Report, counted
from ascendbench.results.speed import noise
from ascendbench.results.wording import printable


def derive_limits(reports: Sequence[Report], margin: float) -> str:
    """TOML. Each is the worst figure seen, eased by `margin` or by three standard deviations, whichever is more."""
    seen: dict[tuple[str, ...], list[Metric]] = defaultdict(list)
    runs: Counter[tuple[str, ...]] = Counter()
    for report in reports:
        socs = {device.id: device.name for device in report.devices}
        for check in report.checks:
            if check.devices and check.outcome == "passed":
                runs[where := (check.id, socs.get(check.devices[0], "*"), report.target, report.level)] += 1
                for metric in (metric for metric in check.metrics if metric.value > 0):
                    seen[(metric.name, *where)].append(metric)
    lines = [f"# {EMULATED_NOTICE}"] if any(report.emulated for report in reports) else []
    lines.append(f"# Derived from {counted(len(reports), 'run')}, with a margin of at least {100 * margin:g}%.")
    for key, metrics in seen.items():
        if len(metrics) == runs[key[1:]]:  # a size that only some runs reached would fail the others
            values = [noise.badness(metric, metric.value) for metric in metrics]
            eased = max(values) + max(math.log1p(margin), 3 * statistics.pstdev(values))
            named = dict(zip(("metric", "check", "soc", "target", "level"), key, strict=True))
            lines += ["", "[[limit]]"]
            lines += [f"{name} = {json.dumps(printable(named[name]), ensure_ascii=False)}" for name in sorted(named)]
            bound = "least" if metrics[0].better == "higher" else "most"
            lines.append(f"{bound} = {noise.value_of(metrics[0], eased):.4g}  # {printable(metrics[0].unit)!r}")
    return "\n".join(lines) + "\n"
