"""How a benchmark's results get into the manual."""

import sys

import pytest

import ease_native
from benchmarks import publish


@pytest.fixture
def publish_command(tmp_path, monkeypatch):
    """Runs the command on a manual of one section, and returns the page."""
    (tmp_path / "methods").mkdir()
    method = "## Calendar\n\n```sh\npython -m calendar 2024\n```\n\nThe method.\n"
    (tmp_path / "methods" / "10-calendar.md").write_text(method)
    monkeypatch.setattr(publish, "METHODS", tmp_path / "methods")
    monkeypatch.setattr(publish, "RESULTS", tmp_path)
    monkeypatch.setattr(publish, "PAGE", tmp_path / "page.md")
    monkeypatch.setattr(publish, "UNSET", ())
    # The tests also run outside a clone, where there is no commit to name.
    monkeypatch.setattr(publish, "describe_code", lambda: "this version")
    monkeypatch.setattr(publish.machine, "alone", lambda function: function())

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["publish", *arguments])
        publish.main()
        return publish.PAGE.read_text("utf-8")

    return run


def test_a_run_replaces_its_result_and_a_failure_keeps_it(publish_command):
    assert "No run of this command has been recorded" in publish_command()
    assert "March 2024" in publish_command("calendar", "3")
    page = publish_command("calendar", "4")
    assert "March 2024" not in page
    for part in ("The method.", "python -m calendar 2024 4", "this version", "April 2024"):
        assert part in page
    assert f"{ease_native.instruction_set} kernels" in page
    with pytest.raises(SystemExit, match="failed"):
        publish_command("calendar", "--no-such-option")
    assert publish_command() == page


def test_the_page_of_tables_is_up_to_date():
    assert publish.PAGE.read_text("utf-8") == publish.page(), "run python -m benchmarks.publish"
