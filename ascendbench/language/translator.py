"""Finding a finished English sentence in a catalogue.

A message of the catalogue is one sentence or phrase. It may have places for values, as in "Device {0} is in use by
process {1}". A value is translated in its turn, so "2 checks" inside a sentence needs no message of its own there.
"""

import functools
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence, Set
from typing import NamedTuple

PLACE = re.compile(r"\{(\d+)\}")
_WORD = re.compile(r"[a-z]{2,}")
_BETWEEN_SENTENCES = re.compile(r"(?<=[^\s.][.?]) +(?=\S)")
# Code, quotations, numbers, ids, paths and abbreviations are the same in every language.
_NO_WORDS = re.compile(r"`[^`]*`|'[^']*'|\S*(?:[\d_/=\[]|::|--|\w[.-]\w)\S*|\b\w*[A-Z]\w*[A-Z]\w*")
_ENGLISH = re.compile(r"\b(?:[A-Za-z]{3,}|a[nst]?|b[ey]|i[fnst]|no|o[fnr]|so|to|up)\b", re.IGNORECASE)
_ENCLOSED = re.compile(
    r"\([^()]*(?:\([^()]*\)[^()]*)*\)|`[^`]*`|\[[^\[\]]*\]|(?<=\d), (?=\d+(?:, |$| to ))|(?<= )'[^']*'(?!\w)"
)
# What joins two phrases, the loosest first, with its Chinese form.
_JOINTS = {": ": "\uff1a", "; ": "\uff1b", ", ": "\uff0c", " and ": "\u3001"}
_FULL_STOP, _ENDS = "\u3002", ("\u3002", "\uff1f")
_NEEDS_A_BLANK = re.compile("[\u4e00-\u9fff][!-~]|[!-~][\u4e00-\u9fff]")
_ENOUGH_LETTERS = 8
"""A message with fewer letters, such as "{0} is {1}", could fit a sentence that it was not made for."""
_LONGEST_SENTENCE = 600
_MOST_WAYS = 40


def sentences_of(line: str) -> list[str]:
    """Splits a line of text after each full stop and question mark."""
    return _BETWEEN_SENTENCES.split(line.strip())


def english_words(text: str) -> int:
    """Counts the words of a text that are no name, unit or code."""
    return len(_ENGLISH.findall(_NO_WORDS.sub(" ", text)))


class _Message(NamedTuple):
    parts: list[str]
    """What stands before, between and after its places, in lower case."""
    translation: str
    is_short: bool


class _Phrase(NamedTuple):
    """A phrase as it is shown."""

    text: str
    done: int
    """How many of its English words have been translated."""
    left: int


def _put_together(pieces: Sequence[str], values: Sequence[_Phrase], words: int = 0) -> _Phrase:
    done, left = sum(each.done for each in values), sum(each.left for each in values)
    return _Phrase(functools.reduce(_spaced, pieces), words + done, left)


def _spaced(left: str, right: str) -> str:
    """Joins two pieces. Chinese has a blank beside Latin letters and digits, and none beside its own signs."""
    ends = left.rstrip()[-1:] + right.lstrip()[:1]
    if len(ends) < 2 or not re.search("[\u3000-\uffef\u201c\u201d]", ends):
        return left + right
    return left.rstrip() + " " * bool(_NEEDS_A_BLANK.fullmatch(ends)) + right.lstrip()


def _outline(text: str) -> str:
    """Blanks out what stands in brackets or quotes, and the commas of a list of ids, where nothing may be split."""
    return _ENCLOSED.sub(lambda found: "_" * len(found[0]), text)


def _can_be_a_value(text: str, before: str, after: str, is_last: bool) -> bool:
    """A value is a closed phrase. Only at the end of several words can it be a list.

    After a colon it can be a whole message, unless the words that follow go on with it.
    """
    is_a_list = is_last and not after and before.count(" ") > 3
    is_a_message = before.endswith(": ") and not re.match(r" \w", after)
    return is_a_message or not re.search(r"[()`]| '|: |[,:;]$" + ("" if is_a_list else "|; "), _outline(text))


def _ways_to_fill(parts: Sequence[str], phrase: str, lowered: str, start: int) -> Iterator[list[str]]:
    """Yields the values, if the first part ends at `start` and each of the others follows a value."""
    before, part, *later = parts
    if later:
        ends = [start + each.start() for each in re.finditer(f"(?={re.escape(part) or '[ ,]|$'})", lowered[start:])]
    else:
        ends = [len(lowered) - len(part)] if lowered.endswith(part, start) else []
    for end in (end for end in ends if _can_be_a_value(phrase[start:end], before, part, not later)):
        for others in _ways_to_fill([part, *later], phrase, lowered, end + len(part)) if later else [[]]:
            yield [phrase[start:end], *others]


class Translator:
    """Translates texts by one catalogue, which maps each English message to its translation."""

    def __init__(self, catalogue: dict[str, str]) -> None:
        catalogue = {each[1:-1]: own[1:-1] for each, own in catalogue.items() if _ENCLOSED.fullmatch(each)} | catalogue
        self._whole = {english: own for english, own in catalogue.items() if not PLACE.search(english)}
        # A phrase may begin a sentence or not. A word in lower case may be a name, which a label must not catch.
        self._whole = {english.lower(): own for english, own in self._whole.items() if " " in english} | self._whole
        with_places = [english for english, own in catalogue.items() if PLACE.search(english) and own != english]
        words = {english: _WORD.findall(english.lower()) for english in with_places}
        counts = Counter(itertools.chain(*words.values()))
        self._by_rarest_word: dict[str, list[_Message]] = defaultdict(list)
        for english, own in words.items():
            message = _Message(
                PLACE.split(english.lower())[::2], catalogue[english], sum(map(len, own)) < _ENOUGH_LETTERS
            )
            self._by_rarest_word[min(own, key=counts.__getitem__, default="")].append(message)
        self._phrase = functools.lru_cache(1 << 16)(self._best)

    def text(self, text: str, kept: Set[str]) -> str:
        """Translates each sentence that the catalogue has, but for those in `kept`."""
        return "\n".join(self._line(line, kept) for line in text.split("\n"))

    def _line(self, line: str, kept: Set[str]) -> str:
        english = sentences_of(line)
        own = [self._sentence(each, kept) for each in english]
        joined = "".join(each if each.endswith(_ENDS) else f"{each} " for each in own).rstrip()
        return line if own == english else line.replace(line.strip(), joined, 1)

    def _sentence(self, sentence: str, kept: Set[str]) -> str:
        english = sentence.removesuffix(".")
        own = self._phrase(english, kept).text if len(english) <= _LONGEST_SENTENCE else english
        return sentence if own == english else own + _FULL_STOP * sentence.endswith(".")

    def _best(self, phrase: str, kept: Set[str]) -> _Phrase:
        """Gives the translation that leaves the least English, or else the phrase itself."""
        bare = phrase.strip()
        words = english_words(" ".join(word for word in bare.split() if self._whole.get(word) != word))
        if bare in kept or not bare:
            return _Phrase(phrase, 0, 0)
        if whole := self._whole.get(bare) or self._whole.get(bare.lower()):
            return _Phrase(phrase, 0, 0) if whole == bare else _Phrase(whole, max(1, words), 0)
        lowered = re.sub(r"[A-Z]+", lambda found: found[0].lower(), bare)  # No other letter may change the length.
        messages = self._messages_like(lowered)
        best = _Phrase(phrase, 0, words)
        for found in itertools.chain(
            *(self._by_message(each, bare, lowered, kept) for each in messages if not each.is_short),
            self._by_variant(bare, kept) if bare.rpartition(" (")[0] in self._whole else (),
            self._by_edges(bare, kept),
            self._by_joint(bare, kept),
            *(self._by_message(each, bare, lowered, kept) for each in messages if each.is_short),
            self._by_variant(bare, kept),
        ):
            if not found.left:
                return found
            best = min(best, found, key=lambda each: each.left)
        return best

    def _messages_like(self, lowered: str) -> list[_Message]:
        """Gives those that may fit, the longest first."""
        words = dict.fromkeys(["", *_WORD.findall(lowered)])
        messages = (each for word in words for each in self._by_rarest_word.get(word, ()))
        fitting = (each for each in messages if lowered.startswith(each.parts[0]) and lowered.endswith(each.parts[-1]))
        return sorted(fitting, key=lambda each: -sum(map(len, each.parts)))

    def _by_message(self, message: _Message, phrase: str, lowered: str, kept: Set[str]) -> Iterator[_Phrase]:
        are_code = [count % 2 for count in itertools.accumulate(part.count("`") for part in message.parts)]
        for way in itertools.islice(_ways_to_fill(message.parts, phrase, lowered, len(message.parts[0])), _MOST_WAYS):
            values = [
                _Phrase(each, 0, 0) if is_code else self._phrase(each, kept)
                for each, is_code in zip(way, are_code, strict=False)
            ]
            # Nothing bounds a value at the start, so it could take in what stands before the message.
            is_a_list = values[0].done and ", " in _outline(way[0]) and way[0] not in self._whole
            if not message.parts[0] and (values[0].left > 1 or is_a_list):
                continue
            left, done = sum(each.left for each in values), sum(each.done for each in values)
            # A short message must be borne out by its values. One unknown word, such as a name, may stay.
            if not message.is_short or not left or (left == 1 and done > 2):
                pieces = PLACE.split(message.translation)
                pieces[1::2] = [values[int(place)].text for place in pieces[1::2]]
                yield _put_together(pieces, values, english_words(" ".join(message.parts)))

    def _by_variant(self, phrase: str, kept: Set[str]) -> Iterator[_Phrase]:
        """A title may be followed by a variant or a count, in brackets."""
        if phrase.endswith(")") and (variant := re.fullmatch(r"(.+) _+", _outline(phrase))):
            end = variant.end(1)
            title, inner = self._phrase(phrase[:end], kept), self._phrase(phrase[end + 2 : -1], kept)
            inner = inner if not inner.left else _Phrase(phrase[end + 2 : -1], 0, 0)
            if not title.left and (title.done or inner.done):
                yield _Phrase(f"{title.text}\uff08{inner.text}\uff09", title.done + inner.done, 0)

    def _by_edges(self, phrase: str, kept: Set[str]) -> Iterator[_Phrase]:
        """On a page, a phrase may have a sign before it, or the colon that joins it to a link."""
        edges = re.fullmatch(r"([^\w`(\[-]*)(.*?)([:,]?)", phrase)
        if edges and edges[2] != phrase and (inner := self._phrase(edges[2], kept)).done:
            before, after = (
                {**_JOINTS, ". ": _FULL_STOP}.get(each, each.strip() and each) for each in (edges[1], f"{edges[3]} ")
            )
            yield _put_together([before, inner.text, after], [inner])

    def _by_joint(self, phrase: str, kept: Set[str]) -> Iterator[_Phrase]:
        """A subject with its message, and a list, are translated part by part."""
        outline = _outline(phrase)
        if joint := next((each for each in _JOINTS if each in outline), None):
            joints = [found.span() for found in re.finditer(joint, outline)][: 1 if joint == ": " else None]
            bounds = [0, *itertools.chain(*joints), len(phrase)]
            values = [
                self._phrase(phrase[start:end], kept) for start, end in zip(bounds[::2], bounds[1::2], strict=True)
            ]
            found = _put_together([_JOINTS[joint].join(each.text for each in values)], values)
            if found.done and (not found.left or any(each.done > 1 and not each.left for each in values)):
                yield found
