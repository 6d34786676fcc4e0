"""The pages. Each is one file that makes no request. It is complete without its script, which adds the filter."""

import base64
import functools
import hashlib
import re
import shlex
from collections.abc import Iterable
from pathlib import Path

import jinja2
from jinja2.filters import do_truncate
from markupsafe import Markup

from ascendbench.language import LANGUAGES, current_language, keeping, translated
from ascendbench.results import wording
from ascendbench.results.comparison.changes import Comparison
from ascendbench.results.comparison.comparison import checks_of, comparison_headline
from ascendbench.results.fleet.merge import Fleet, fleet_headline
from ascendbench.results.model import Report, counted, name_devices
from ascendbench.results.render import cast_matrix, hosts, models, operator_matrix
from ascendbench.results.render.histogram import histogram
from ascendbench.results.render.history_page import HistoryPage
from ascendbench.results.render.ratio_axis import RatioAxis
from ascendbench.results.render.report_page import ReportPage
from ascendbench.results.render.translation import translated_page, users_texts
from ascendbench.results.render.view import faults, standing
from ascendbench.results.render.view.regressions import differences
from ascendbench.results.terms import describe_requirement

PAGE_SIGN = rb'<a class="brand" href="#summary">ascendbench</a>|<title>[A-Z ]+: ascendbench on '
"""By this we know a page that we wrote."""


def _prose(text: str) -> Markup:
    """Sets what stands in backticks as code. All the rest stays text."""
    parts = re.split(r"`([^`\n]+)`", wording.printable(translated(text)))
    return Markup().join(
        Markup("<code>{}</code>").format(part) if place % 2 else part for place, part in enumerate(parts)
    )


def _css_text(text: str) -> Markup:
    """Gives text for a string of CSS, in which nothing can end the string or the style."""
    return Markup(re.sub(r"[^\w .,:+-]", lambda match: f"\\{ord(match[0]):06x} ", wording.printable(text)))


def _around_replay(message: str) -> tuple[str, ...]:
    """Splits a message at its line "Replay: COMMAND", into what is before, the label, the command and the rest."""
    match = re.search(r"^(Replay[^:\n]*:) (.*)\n?", message, re.MULTILINE)
    return (message[: match.start()], *match.groups(), message[match.end() :]) if match else (message, "", "", "")


def _first_word(line: str) -> tuple[str, str]:
    word, *rest = re.split(r"(?=[:,\uff1a\uff0c])", line, maxsplit=1)
    return word, "".join(rest)


def _shortened(text: str, length: int) -> str:
    """A sentence that is cut can no longer be translated, so that comes first."""
    return do_truncate(_environment(current_language()), translated(text), length)


def _width(share: float) -> str:
    """Gives a share as a CSS length that stays within its box."""
    return f"{100 * min(1.0, max(0.0, share)):.1f}%"


@functools.cache
def _environment(language: str) -> jinja2.Environment:
    """Each language has its own, since Jinja translates a template's constants once, when it compiles it."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, "templates"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: wording.printable(value) if type(value) is str else value,
    )
    environment.filters.update(figure=wording.figure, percent=wording.percent, counted=counted, prose=_prose)
    environment.filters.update(name_devices=name_devices, title_of=wording.title_of, width=_width)
    environment.filters.update(shell_words=shlex.join, numbered=lambda entries: list(enumerate(entries, 1)))
    environment.globals.update(
        wording=wording, standing=standing, faults=faults, casts=cast_matrix, RatioAxis=RatioAxis
    )
    environment.filters.update(translated=translated, first_word=_first_word, truncate=_shortened)
    environment.filters.update(css_text=_css_text, around_replay=_around_replay, moment=wording.moment)
    environment.globals.update(operators=operator_matrix, hosts=hosts, describe_requirement=describe_requirement)
    environment.globals.update(
        comparison_headline=comparison_headline, fleet_headline=fleet_headline, histogram=histogram, models=models
    )
    return environment


def users_texts_in(document: object) -> Iterable[str]:
    """Gives the names and the users' words in a document, which are the same in every language."""
    if isinstance(document, Comparison):
        suites = {wording.suite_and_file(each.check)[0] for each in document.changes}
        return [*suites, *(each.model for each in document.models)]
    if isinstance(document, Fleet):
        return [row.host for row in document.standing]
    if isinstance(document, HistoryPage):
        reasons = [each.reason for own in document.machines for night in own.nights for each in night.decisions]
        return [*reasons, *(own.standing.host for own in document.machines)]
    return users_texts(document) if isinstance(document, Report) else []


def render_page(name: str, document: object) -> str:
    """Gives the page of a document. `name` is "report", "comparison", "fleet" or "history"."""
    script = Path(__file__).with_name("templates").joinpath("page.js").read_text(encoding="ascii")
    # The page's security policy lets only the script with this hash run.
    script_hash = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    context = {name: document, "document": document, "script": Markup(script), "script_hash": script_hash}
    if isinstance(document, Report):
        page = ReportPage(document)
        context.update(page=page, report=page.report, view=page.view)
    if isinstance(document, Comparison):
        context.update(view=differences(document), counts=checks_of(document))
    with keeping(users_texts_in(document)):
        template = _environment(current_language()).get_template(f"{name}.html")
        return translated_page(template.render(context, language=LANGUAGES[current_language()]))


def render_html(report: Report) -> str:
    """Gives the page of a run."""
    return render_page("report", report)
