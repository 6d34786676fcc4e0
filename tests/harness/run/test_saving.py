import tempfile

import pytest
from product import FILES
from samples import check, report

from ascendbench.errors import InputError
from ascendbench.harness.run.saving import save_reports


def test_reports_that_do_not_fit_go_to_another_folder(tmp_path, monkeypatch):
    gone, said = tmp_path / "gone", []
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    folder = save_reports(report(check()), gone, gone / "journal.jsonl", said.append)
    assert {file.name for file in folder.iterdir()} == FILES
    assert f"`ascendbench report {folder}/report.json`" in said[0]

    monkeypatch.setattr(tempfile, "tempdir", str(gone))
    with pytest.raises(InputError, match="make room, and `ascendbench report"):
        save_reports(report(check()), gone, gone / "journal.jsonl", said.append)
