import csv
import json
import os
import textwrap
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from product import ASCENDBENCH, ROOT, command

from ascendbench.errors import InputError
from ascendbench.health.doctor import diagnose_pasted
from ascendbench.health.npu_smi import parse_npu_smi

OURS = (ROOT / "tests/data/npu-smi.txt").read_text()
CORPUS = Path(os.environ.get("ASCENDBENCH_CORPUS", "absent"), "npu-smi")
FORMS = {
    "plain": lambda text: text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "prompt": lambda text: f"[root@节点-1 ~]# npu-smi info | cat\n{text}[root@节点-1 ~]# ",
    "indented": lambda text: textwrap.indent(text, "\t  "),
    "fenced": lambda text: f"See:\n```text\n{text}```\nAny idea?",
    "quoted": lambda text: textwrap.indent(text.replace(" ", "\xa0"), "> "),
    "twice": lambda text: text + text,
}


@pytest.mark.skipif(not CORPUS.is_dir(), reason="needs ASCENDBENCH_CORPUS")
@pytest.mark.parametrize("form", FORMS)
def test_public_captures(form):
    rows = list(csv.DictReader((CORPUS / "index.tsv").read_text().splitlines(), delimiter="\t"))
    assert len(rows) >= 8
    for row in rows:
        table = parse_npu_smi(FORMS[form]((CORPUS / row["file"]).read_text()))
        found = {
            "name": ",".join({each.name for each in table.readings}),
            "health": ",".join(each.health for each in table.readings),
            "memory_total_mb": ",".join(str(each.memory_total_mb) for each in table.readings),
            "card:chip": ",".join(f"{each.card}:{'-' if each.chip is None else each.chip}" for each in table.readings),
            "process_rows": str(sum(len(each.processes or ()) for each in table.readings)),
        }
        assert found == {key: row[key] for key in found}, row["file"]
        assert not (table.is_cut and row["completeness"].startswith("complete")), row["file"]


@pytest.mark.parametrize("form", FORMS)
def test_our_own_capture(form):
    assert parse_npu_smi(FORMS[form](OURS)) == parse_npu_smi(OURS)
    first, second = parse_npu_smi(OURS).readings
    assert (first.power, first.processes, second.temperature, second.bus_id) == (90.5, [4242], 101, "0000:c2:00.0")


@given(st.integers(0, len(OURS) - 2))
def test_output_that_is_cut_short_is_never_misread(length):
    table, whole = parse_npu_smi(OURS[:length]), parse_npu_smi(OURS)
    for cut, full in zip(table.readings, whole.readings, strict=False):
        assert (cut.name, cut.health) == (full.name, full.health)
        assert cut.memory_total_mb in (None, full.memory_total_mb)
    assert table.is_cut or not table.readings or OURS[:length].rstrip().endswith("=+")


@given(st.text("|+=- \n0/OKhealthname:"))
def test_noise_holds_no_card(text):
    assert all(each.health == "OK" for each in parse_npu_smi(text).readings)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "gb18030"])
def test_the_command(tmp_path, encoding):
    (file := tmp_path / "输出.txt").write_bytes(FORMS["prompt"](OURS[:-150]).encode(encoding))
    done = command(*ASCENDBENCH, "doctor", "--npu-smi", file, "--json")
    answer = json.loads(done.stdout)
    assert [(each["name"], each["health"], each["memory_total_mb"]) for each in answer["devices"]] == [
        ("910B3", "OK", 65536),
        ("910B3", "Alarm", 65536),
    ]
    assert (done.returncode, {each["name"] for each in answer["findings"]}) == (
        1,
        {"health", "temperature", "cut short", "busy"},
    )


def test_what_is_no_table(tmp_path):
    for text, status in {
        "hello": 2,
        "dcmi model initialized failed, because the device is used. ret is -8020": 1,
    }.items():
        (tmp_path / "it").write_text(text)
        assert command(*ASCENDBENCH, "doctor", "--npu-smi", tmp_path / "it").returncode == status


HEAD = "".join(OURS.splitlines(keepends=True)[:7])
HOSTILE = {
    "blank lines": ("", "\n", ""),
    "lines of blanks": ("", " " * 7 + "\n", ""),
    "a rule": ("", "+=", "x"),
    "one long rule": ("+", "=", "x"),
    "complaints": ("", "dcmi ", ""),
    "a warning of blanks": ("[warning]", " ", ""),
    "versions": ("", "version: ", ""),
    "a long size": (HEAD + "| 0 | a:b | ", "1", " / 1 |"),
    "a long card": ("| ", "1", " 910B | OK |"),
    "processes": (OURS, "| 0   0 | 1 | python" + " " * 20 + "| 1 |\n", ""),
}


@pytest.mark.parametrize(("start", "piece", "end"), HOSTILE.values(), ids=HOSTILE)
def test_hostile_text_of_the_largest_size_is_read(start, piece, end):
    """At this size, a pattern that is worse than linear would not end for hours."""
    diagnosis = diagnose_pasted(start + piece * ((4 << 20) // len(piece)) + end, None)
    assert diagnosis is None or sum(len(each.message) for each in diagnosis.findings) < 2000


def test_too_many_chips_are_refused():
    with pytest.raises(InputError, match="more than 256 chips"):
        parse_npu_smi("| 0 910B | OK |\n" * 257)
