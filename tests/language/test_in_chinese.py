"""What the commands show with --lang zh."""

import html
import re

import pytest
from product import ASCENDBENCH, ROOT, Run, command, write
from rich.cells import cell_len
from samples import check, report
from servers import PEAKS, server

from ascendbench.cli import main
from ascendbench.cli.report import FORMATS
from ascendbench.language import speaking
from ascendbench.results.model import Replay
from ascendbench.results.render.html import _environment, render_html
from ascendbench.results.store.files import load_report, render_json
from ascendbench.results.store.history import History

SAMPLE = ROOT / "reports/sample"
SMALL_WORDS = re.compile(r"(?<![\w`-])(?:the|is|are|of|and|not|with|has|it|than|for)(?![\w`-])", re.IGNORECASE)


def english_in(text):
    """Gives the lines that have English grammar in them."""
    return [line for line in text.splitlines() if SMALL_WORDS.search(re.sub(r"`[^`]*`|\S+::\S+|-k .*", "", line))]


def text_of(page):
    page = re.sub(r"<(pre|code|script|style)\b.*?</\1>", "", page, flags=re.DOTALL)
    return html.unescape(re.sub(r"<[^>]*>", "\n", page))


def shown(capsys, *words):
    capsys.readouterr()
    main([*map(str, words), "--lang=zh"])
    return capsys.readouterr().out


def test_the_summary_is_chinese_and_its_columns_line_up(capsys):
    text = shown(capsys, "report", SAMPLE)
    assert english_in(text) == []
    assert max(map(cell_len, text.splitlines()[:-1])) <= 100
    rows = [line for line in text.splitlines() if line.endswith(("  正常", "  过慢", "  判定"))]
    assert len(rows) > 5
    assert len({cell_len(row) for row in rows}) == 1


def test_the_page_is_chinese(capsys):
    page = shown(capsys, "report", SAMPLE, "--format=html")
    assert '<html lang="zh-Hans">' in page
    assert english_in(text_of(page)) == []
    assert 'content: "模拟' in page


def test_a_report_of_an_earlier_release(capsys):
    text = shown(capsys, "report", ROOT / "tests/data/format-1/0.2/history")
    assert "故障在卡" in text
    assert english_in(text) == []


@pytest.mark.parametrize("format", sorted(set(FORMATS) - {"text", "html", "markdown"}))
def test_machine_formats_do_not_change(tmp_path, capsys, format):
    file = write(tmp_path / "report.json", render_json(server(host_link={1: 3})))
    main(["report", str(file), f"--format={format}"])
    english = capsys.readouterr().out
    assert shown(capsys, "report", file, f"--format={format}") == english


@pytest.mark.parametrize("format", ["text", "html", "markdown"])
def test_a_users_words_stay(tmp_path, capsys, format):
    mine = check([0], "failed", "mine::test_it", title="Out of memory", message="No check ran. <b>")
    text = shown(capsys, "report", write(tmp_path / "report.json", render_json(report(mine))), f"--format={format}")
    assert "Out of memory" in text
    assert "No check ran" in text
    assert format != "html" or "<b></p>" not in text


def test_the_name_of_a_users_model_stays(tmp_path, capsys):
    fields = {"title": "Each operator of your model", "variant": "candidate", "replay": Replay(model="candidate")}
    mine = check([0], "failed", "model/replay::test_operators[candidate]", kind="built_in", **fields)
    text = shown(capsys, "report", write(tmp_path / "report.json", render_json(report(mine))), "--format=html")
    assert "<h3>candidate " in text


def test_the_name_of_a_host_stays_on_the_page_of_a_fleet(tmp_path, capsys):
    files = [write(tmp_path / f"{name}.json", render_json(server(name=name, id=name))) for name in ("candidate", "b")]
    shown(capsys, "fleet", *files, f"--out={tmp_path / 'out'}")
    assert "candidate" in text_of((tmp_path / "out/fleet.html").read_text()).split()


def test_the_path_of_the_page_stays(tmp_path, capsys):
    page = write(tmp_path / "run 1. pass, 2 checks/report.html", "")
    assert f"报告\uff1a{page}" in shown(capsys, "report", write(page.with_suffix(".json"), render_json(server())))


@pytest.mark.parametrize("format", ["html", "markdown"])
def test_a_file_in_one_language_is_replaced_by_the_other(tmp_path, format):
    file = write(tmp_path / "report.json", render_json(server()))
    for language in ("zh", "en"):
        assert main(["report", str(file), f"--format={format}", f"--out={tmp_path / 'out'}", f"--lang={language}"]) == 0


@pytest.fixture
def nights(tmp_path):
    """Three hosts on two nights. On the second, one has an upgrade, a slow card and a slow link."""
    for day in (1, 2):
        for name in ("n1", "n2", "n3"):
            odd = (
                {"host_link": {1: 3}, "slow_link": (2, 3), "stack": {"cann": "9.0"}} if (day, name) == (2, "n3") else {}
            )
            run = server(4, name=name, peaks=PEAKS, id=f"{name}{day}", **odd)
            run.started = f"2026-03-0{day}T02:00:00+00:00"
            for each in run.checks:
                each.title, each.metrics = (
                    "Square matrix products",
                    [each for each in each.metrics if each.size or each.link],
                )
            History(tmp_path / "all" / str(day)).add(run)
    return tmp_path / "all"


@pytest.mark.parametrize("name", ["comparison", "fleet", "history"])
def test_the_commands_on_many_runs(nights, tmp_path, capsys, name):
    words = {
        "comparison": ["compare", "--baseline", nights / "1", "--candidate", nights / "2"],
        "fleet": ["fleet", nights, "--expect-hosts=n[1-4]"],
        "history": ["history", "show", nights],
    }[name]
    out = tmp_path / "run 1. pass"
    text = shown(capsys, *words, "--out", out)
    assert f"{out / name}.html" in text
    assert "未通过" in text
    assert english_in(text) == []
    assert english_in(text_of((out / f"{name}.html").read_text())) == []
    main([*map(str, words), "--json"])
    english = capsys.readouterr().out
    assert shown(capsys, *words, "--json") == english


def test_doctor_under_a_chinese_locale():
    done = command(
        *ASCENDBENCH, "doctor", "--npu-smi", ROOT / "tests/data/npu-smi.txt", "--expect-devices=9", LC_ALL="zh_CN.UTF-8"
    )
    assert "处理建议" in done.stdout
    assert english_in(done.stdout) == []


@pytest.mark.slow
def test_a_run_shows_chinese_and_stores_english(tmp_path):
    run = Run(tmp_path, "health", "network", "--lang=zh", "--fault=ecc@1", "--fault=port-down@0").wait(1)
    assert "设备 1 存在故障" in run.text
    assert english_in(run.text) == []
    assert english_in(text_of((run.out / "report.html").read_text())) == []
    assert [name for name in ("report.json", "junit.xml") if not (run.out / name).read_text().isascii()] == []


def test_a_page_does_not_depend_on_the_language_of_the_page_before_it():
    def pages(*languages):
        _environment.cache_clear()
        for language in languages:
            with speaking(language):
                yield render_html(load_report(SAMPLE / "report.json"))

    english, chinese_after = pages("en", "zh")
    chinese, english_after = pages("zh", "en")
    assert set(chinese_after.splitlines()) ^ set(chinese.splitlines()) == set()
    assert set(english_after.splitlines()) ^ set(english.splitlines()) == set()


def test_the_reason_of_a_decision_stays_and_the_words_around_it_do_not(nights, tmp_path, capsys):
    for reason in ("换了新的 Riser 卡", "Out of memory"):
        main(["history", "accept", str(nights), f"--reason={reason}"])
    text = shown(capsys, "history", "show", nights, "--out", tmp_path / "out")
    for each in (text, text_of((tmp_path / "out/history.html").read_text())):
        assert "Riser" in each
        assert "Out of memory" in each
        assert "was accepted" not in each


def test_the_area_of_a_regression(tmp_path, capsys):
    before = next((ROOT / "tests/data/format-1/0.3/history").glob("*/report.json"))
    text = shown(capsys, "compare", "--baseline", before, "--candidate", SAMPLE, "--out", tmp_path / "out")
    for each in (text, text_of((tmp_path / "out/comparison.html").read_text())):
        assert "transfer\uff08主机链路\uff09" in each
