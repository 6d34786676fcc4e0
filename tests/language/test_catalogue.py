"""The Chinese catalogue is whole, and the translator uses it only where it fits."""

import pytest
from babel.messages.pofile import read_po
from hypothesis import given
from hypothesis import strategies as st

from ascendbench.language import catalogue_of, keeping, language_of_the_locale, speaking, translated
from ascendbench.language.extraction import messages
from ascendbench.language.translator import PLACE, english_words


@pytest.fixture(scope="module")
def catalogue():
    with catalogue_of("zh").open("rb") as file:
        return read_po(file)


def test_each_message_has_a_translation(catalogue):
    """After a change of words, run `make catalogue` and fill in ascendbench/language/zh.po."""
    known = {each.id for each in catalogue if each.string and not each.fuzzy}
    assert [message for message in messages() if message not in known] == []


def test_each_translation_has_the_places_and_the_code_of_its_message(catalogue):
    def fixed_parts(text):
        return sorted(PLACE.findall(text)), sorted(text.split("`")[1::2])

    entries = [each for each in (*catalogue, *catalogue.obsolete.values()) if each.id]
    assert [each.id for each in entries if fixed_parts(each.id) != fixed_parts(each.string)] == []


def test_each_message_is_found_again_with_its_values(catalogue):
    def filled(text):
        return PLACE.sub(lambda place: f"7{place[1]}7", text)

    with speaking("zh"):
        lost = {
            each.id: translated(filled(each.id))
            for each in catalogue
            if each.id and each.string != each.id and english_words(each.id)
            if translated(filled(each.id)) == filled(each.id)
        }
    assert lost == {}


@pytest.mark.parametrize(
    ("english", "chinese"),
    [
        ("Device 3 is in use by process 41, 42.", "设备 3 正被进程 41, 42 使用。"),
        ("2 checks failed", "2 个检查项失败"),
        ("Copy from host to device (64MiB)", "主机到设备拷贝（64MiB）"),
        (
            "bandwidth is 3.33 GB/s, 67% below the other cards (10.0). 3 further measurements gave 3.33.",
            "带宽为 3.33 GB/s，比其他卡（10.0）低 67%。3 次复测的结果为 3.33。",
        ),
        ("The same as the other cards (9); 90% of the peak (10).", "与其他卡（9）持平；为理论峰值（10）的 90%。"),
        ("time is 2 us, 4.06 times as high as the baseline (0.5).", "耗时为 2 us，是基线（0.5）的 4.06 倍。"),
        ("20 checks, up to 75% less speed", "20 个检查项，性能下降最多 75%"),
        ("Slower on n3, device 1: cann 8.5.0 to 9.0.0", "变慢（n3，设备 1）：cann 8.5.0 到 9.0.0"),
        ("3 runs against 6 runs.", "3 次运行对比 6 次运行。"),
        ("Filtered run: -k 'host and 4KiB'", "本次运行经过筛选：-k 'host and 4KiB'"),
        (
            "The run: Filtered run: -k 'a': 38 of 44 checks left out",
            "整次运行：本次运行经过筛选：-k 'a'：44 个检查项中有 38 个未运行",
        ),
        ("Sustained load, with every result verified on device 0", "持续加压，并校验每个结果（设备 0）"),
        ("To tell, burn it for longer beside two others.", "如需确认，请与另外两张卡一起压测更长时间。"),
        ("Run `source host`.", "请执行 `source host`。"),
        ("Copy within a card", "卡内拷贝"),
    ],
)
def test_sentences(english, chinese):
    with speaking("zh"):
        assert translated(english) == chinese
    assert translated(english) == english


@pytest.mark.parametrize(
    "text",
    [
        "the loss is 3.2 and should go down, but my model failed",
        "status: failed, retry later",
        "RuntimeError: expected scalar type Half but found Float",
        "损失值为 NaN. See the log on the host",
    ],
)
def test_other_peoples_sentences_stay(text):
    with speaking("zh"):
        assert translated(text) == text


def test_a_users_text_stays_even_if_it_is_one_of_our_sentences():
    with speaking("zh"), keeping(["Out of memory."]):
        assert translated("Copy from host to device: Out of memory.") == "主机到设备拷贝：Out of memory。"


@given(st.text("aİ {}0`(),.:;\n\\", max_size=30), st.sampled_from(["Device {} is gone.", "Note: {}", "{} checks"]))
def test_no_value_breaks_the_translator(value, sentence):
    with speaking("zh"):
        assert translated(sentence.format(value)).count("\n") == value.count("\n")


@pytest.mark.parametrize(
    ("variables", "language"),
    [
        ({}, "en"),
        ({"LANG": "zh_CN.UTF-8"}, "zh"),
        ({"LANG": "zh_CN.GBK", "LC_ALL": "C"}, "en"),
        ({"LANG": "en_US.UTF-8", "LC_MESSAGES": "zh_SG"}, "zh"),
        ({"LANG": "de_DE.UTF-8"}, "en"),
    ],
)
def test_the_locale_chooses(variables, language):
    assert language_of_the_locale(variables) == language
