import pytest

from ascendbench.harness.plugin.titles import read_docstring

LONG = "A slow result points at the core clock, heat or a power cap, and a wrong one at the cube units."


@pytest.mark.parametrize(
    ("docstring", "title", "next_step"),
    [
        ("", "Host to device", ""),
        ("Upload.\n\nLook at\nthe link.\n\nMore.", "Upload", "Look at the link."),
        ("上传。", "上传", "上传。"),
        (f"{LONG}\n\nMore.", "Host to device", LONG),
    ],
)
def test_a_docstring_gives_the_title_and_the_next_step(docstring, title, next_step):
    assert read_docstring("test_host_to_device", docstring) == (title, next_step)
