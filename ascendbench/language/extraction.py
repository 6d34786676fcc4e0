"""Finding the messages in the product's source, and keeping the catalogues up to date: `make catalogue`.

No message is marked, so none can be forgotten. Every sentence in the files below counts, but for errors that are
raised, assertions and the help of options.
"""

import ast
import html
import inspect
import itertools
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

import msgspec
from babel.messages.catalog import Catalog
from babel.messages.pofile import read_po, write_po

from ascendbench.language import LANGUAGES, catalogue_of
from ascendbench.language.translator import sentences_of

_ROOT = Path(__file__).parents[2]
_SHOWN = re.compile(
    r"suites/.*|ascendbench/((results|harness|backends|processes)/.*|delivery/\w+.py|cann/(errors|socs).py"
    r"|health/((cards|doctor|network|watch)/.*|findings.py)|cli/(doctor|compare|fleet|history|hosts|outputs).py)"
)
# These hold machine formats, errors of usage, or the words of other programs.
_NOT_SHOWN = re.compile(
    r".*/(privacy|store|config)/.*|.*/(junit|prometheus|tabular|pytest_benchmark|hosts_table|script|derive_limits"
    r"|hccn_output|ub_output|npu_smi|cleanup).py"
)
_VERSIONS = "ascendbench/health/doctor/versions.toml"
_HAS_LABELS = re.compile(r"ascendbench/(results/(render/.*|wording.py)|cli/.*)")
"""In these files a single word with a capital is a message too."""
_WORDS = (
    "pass fail inconclusive retired untested passed failed error timeout skipped warning accepted host unknown "
    "unchanged none various throttled hangs crashes throttles fails wrong waived unsupported substituted exact within "
    "unrepeatable beyond crashed hung environment hardware card link name health chip index accept pin peak baseline "
    "candidate run bandwidth time throughput latency rate temperature power on off "
    "saturates wraps once overflow eager replay captured launches gated ungated swap unlimited "
    "quick standard full bool cast resnet encoder prefill emulator npu cpu cuda cann driver firmware torch kernel "
    "decode forward backward attention casts copies norms reductions convolutions choices random"
)
"""Values of fields that are shown as they are. A word by itself cannot be told from a key."""
_PUT_TOGETHER = (
    "devices {0}|rank {0}|ranks {0}|{0} s|{0} min|{0} h|{0} in {1}|{0} among {1}|(emulated)|fell back|because {0}|"
    "{0} samples of {1} call|{0} samples of {1} calls|cache-resident (the data fits in L2)|physical id {0}|index {0}|"
    "to device|to host|LLM {0}|overflow {0}|out of range {0}|NaN {0}|the imaginary part {0}|up to {0}|"
    "{0} below {1}|{0} above {1}|far below {0}|far above {0}|the same as {0}|{0} times as high as {1}|"
    "{0} times lower than {1}|the baseline|the fleet's norm|core clock {0}|temperature {0}|power {0}|"
    "FAULT {0}|FAIL {0}|SLOWER {0}|INCONCLUSIVE {0}|PASS {0}|{0} known failure|{0} known failures|"
    "{0} never reported|{0} stale|{0} incomplete|{0} short of what is required|{0} with a warning|"
    "{0} with a known failure|{0} on {1}, device {2}|{0} on {1}, devices {2}|{0} more figures|{0} more findings"
)
"""Phrases that the source makes from parts."""
_VALUE = "\0"
_NOT_A_MESSAGE = re.compile(
    r"^(ascendbench run|bold |--\S+$|\W*$|import |from \S+ import )|\\[dwsb(]|\(\?|^\w+\(|<\w+>"
)
_Forms = list[str]


def _forms(node: ast.expr) -> _Forms:
    """Gives each text that an expression can have, with a mark for each value."""
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return [re.sub(r"\{\w*\}", _VALUE, node.value)]
    if isinstance(node, ast.JoinedStr):
        return _chained(map(_forms, node.values))
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return _chained([_forms(node.left), _forms(node.right)])
    if isinstance(node, ast.FormattedValue):
        return _choices(node.value)
    return [_VALUE]


def _is_text(node: ast.expr) -> bool:
    return isinstance(node, ast.Constant) and isinstance(node.value, str)


def _choices(node: ast.expr) -> _Forms:
    """A choice between some letters or words is a part of its sentence, and no value."""
    if isinstance(node, ast.IfExp) and _is_text(node.body) and _is_text(node.orelse):
        return [*_forms(node.body), *_forms(node.orelse)]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Mult) and _is_text(node.left):
        return ["", *_forms(node.left)]
    return [_VALUE]


def _values_in(node: ast.expr) -> Iterator[ast.expr]:
    """Yields the expressions that `_forms` has marked as values."""
    if isinstance(node, ast.JoinedStr):
        yield from (value for each in node.values for value in _values_in(each))
    elif isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        yield from (*_values_in(node.left), *_values_in(node.right))
    elif isinstance(node, ast.FormattedValue):
        yield from [node.value] if _choices(node.value) == [_VALUE] else []
    elif not _is_text(node):
        yield node


def _chained(parts: Iterable[_Forms]) -> _Forms:
    return ["".join(each) for each in itertools.product(*parts)]


def _counts_of(noun: str) -> _Forms:
    return [f"{_VALUE} {noun}", f"{_VALUE} {noun}s"]


def _name_of(call: ast.expr) -> str:
    function = call.func if isinstance(call, ast.Call) else None
    return getattr(function, "attr", None) or getattr(function, "id", "")


def _is_passed_over(node: ast.AST) -> bool:
    if isinstance(node, ast.Raise):
        return not node.exc or _name_of(node.exc) != "StackError"  # That one becomes a finding.
    if isinstance(node, ast.Expr):
        return isinstance(node.value, ast.Constant)
    is_of_a_pattern = isinstance(node, ast.Call) and ast.unparse(node.func).startswith("re.")
    is_help = isinstance(node, ast.FunctionDef) and bool(re.fullmatch(r"configure|.*add_?\w*options?", node.name))
    is_of_markers = isinstance(node, ast.Assign) and ast.unparse(node.targets[0]).endswith("MARKERS")
    return isinstance(node, ast.Assert) or is_of_markers or is_of_a_pattern or is_help


def _with_sums_joined(statements: list[ast.AST]) -> Iterator[ast.AST]:
    """A sentence may be begun in one statement, and ended with `+=` in the next."""
    begun: list[ast.expr] = []
    for each in statements:
        if isinstance(each, ast.Assign) and _forms(each.value)[0].endswith(" "):
            begun.append(each.value)
        elif isinstance(each, ast.AugAssign) and begun:
            yield ast.BinOp(begun.pop(), each.op, each.value)
        else:
            yield each
    yield from begun


def _in_python(node: ast.AST, has_labels: bool) -> Iterator[str]:
    if _is_passed_over(node):
        return
    annotations = [getattr(node, name, None) for name in ("annotation", "returns")]
    children = [child for child in ast.iter_child_nodes(node) if child not in annotations]
    if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):  # its title, and its next step
        paragraphs = inspect.cleandoc(ast.get_docstring(node) or "").split("\n\n")[:2]
        yield from (" ".join(each.split()) for each in paragraphs)
    elif isinstance(node, ast.Call) and _name_of(node) == "counted" and isinstance(node.args[-1], ast.Constant):
        yield from _counts_of(str(node.args[-1].value))
        children = list(node.args[:-1])
    elif isinstance(node, ast.Call) and _name_of(node) == "Standing":
        yield from (form for each in node.args[1:] for form in _forms(each))
    elif isinstance(node, ast.keyword) and node.arg == "headline":
        yield from _forms(node.value)
    elif isinstance(node, ast.Dict):
        keys = (key.value if isinstance(key, ast.Constant) else None for key in node.keys)
        yield from (
            form for key, value in zip(keys, node.values, strict=True) if key == "title" for form in _forms(value)
        )
    elif isinstance(node, ast.Constant | ast.JoinedStr | ast.BinOp) and _forms(node) != [_VALUE]:
        yield from (form for form in _forms(node) if _has_words(form, has_labels) and form.count("\n") < 3)
        children = list(_values_in(node))
    for child in _with_sums_joined(children):
        yield from _in_python(child, has_labels)


def _has_words(text: str, has_labels: bool) -> bool:
    word = r"(?<![\w/.=-])[A-Za-z][a-z]+(?![\w/=(-]|\.\w)"
    is_label = has_labels and re.fullmatch(r"\s*[A-Z][A-Za-z]+[:?.]?\s*", text)
    is_phrase = re.search(word, text) and " " in text.strip()
    return bool(is_label or is_phrase or re.fullmatch(r"\s+[a-z]+\s*\0?", text)) and not _NOT_A_MESSAGE.search(text)


def _in_template(source: str) -> Iterator[str]:
    """A message of a page is the text between two tags, or a string in an expression."""
    source = re.sub(r"\{#.*?#\}", "", source, flags=re.DOTALL)
    for code in re.findall(r"\{[{%].*?[}%]\}", source, re.DOTALL):
        for noun in re.findall(r'counted\("([\w ]+)"\)', code):
            yield from _counts_of(noun)
        for noun in re.findall(r'\bsome\(.*, "([\w ]+)"\)', code):
            yield from _counts_of(f"more {noun}")
        strings = re.findall(r'"([^"]*)"', re.sub(r'counted\("[\w ]+"\)|\{%-? (from|include|extends) .*', "", code))
        yield from (re.sub(r"%[ds]|\{\}", _VALUE, each) for each in strings if _has_words(each, has_labels=True))
    source = re.sub(r"<(style|script|code)\b.*?</\1>", "<>", source, flags=re.DOTALL)
    text = re.sub(r"\{\{.*?\}\}", _VALUE, re.sub(r"\{%.*?%\}", "\n", source, flags=re.DOTALL), flags=re.DOTALL)
    pieces = [
        *re.split(r"<[^>]*>", text),
        *re.findall(r'(?:title|aria-label|placeholder|data-text-\w+)="([^"]*)"', text),
    ]
    yield from (
        html.unescape(line).replace("{}", _VALUE)
        for piece in pieces
        for line in piece.split("\n")
        if re.search("[a-z]{2}", line)
    )


def _messages_in(text: str) -> Iterator[str]:
    text = re.sub(rf"(?<=[\w\0`)]\.){_VALUE}$", "", text)  # That value is a further sentence.
    text = re.sub(rf"(?<=: {_VALUE}) (?=[A-Z][a-z]* [a-z])", "\n", text)  # That value ends its own sentence.
    for sentence in (each for line in text.split("\n") for each in sentences_of(line)):
        sentence = re.sub(rf"^{_VALUE} ?(?=[A-Z][a-z]*:? [a-z\0])", "", sentence)  # That one is an earlier sentence.
        if re.search("[A-Za-z]{2}", sentence):
            first, *others = sentence.removesuffix(".").split(_VALUE)
            yield first + "".join(f"{{{place}}}{part}" for place, part in enumerate(others))


def messages() -> dict[str, list[str]]:
    """Gives each message of the product, with the files that have it."""
    found: dict[str, dict[str, None]] = defaultdict(
        dict, {word: {} for word in (*_WORDS.split(), *_PUT_TOGETHER.split("|"))}
    )
    for path in sorted(path for folder in ("ascendbench", "suites") for path in (_ROOT / folder).rglob("*")):
        name = path.relative_to(_ROOT).as_posix()
        if path.suffix in (".py", ".html") and _SHOWN.fullmatch(name) and not _NOT_SHOWN.fullmatch(name):
            source = path.read_text(encoding="utf-8")
            is_python = path.suffix == ".py"
            texts = (
                _in_python(ast.parse(source), bool(_HAS_LABELS.fullmatch(name))) if is_python else _in_template(source)
            )
            for message in itertools.chain.from_iterable(map(_messages_in, texts)):
                found[message][name] = None
    for floor in msgspec.toml.decode((_ROOT / _VERSIONS).read_bytes())["floor"]:
        found[floor["why"]][_VERSIONS] = None
    return {message: list(files) for message, files in found.items()}


def update(language: str) -> None:
    """Adds the new messages to a catalogue. Those that are gone become obsolete. Keep only those that a release had."""
    with catalogue_of(language).open("rb") as file:
        catalogue = read_po(file)
    template = Catalog(creation_date=catalogue.creation_date)
    for message, files in messages().items():
        template.add(message, locations=[(name, 0) for name in files[:1]])
    catalogue.update(template, no_fuzzy_matching=True)
    with catalogue_of(language).open("wb") as file:
        write_po(file, catalogue, width=0)


if __name__ == "__main__":
    for each in LANGUAGES.keys() - {"en"}:
        update(each)
