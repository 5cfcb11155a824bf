"""The workflow of a project whose release is a Node program."""

import pytest

from pytest_aigate.tools.init.installing import install_commands


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ('start = "sh serve.sh"', ["npm ci --prefix backend"]),
        ('candidate = "python:app:answer"', []),
    ],
)
def test_it_installs_the_packages_that_a_program_has_today(tmp_path, settings, expected):
    for folder in ("backend", "frontend"):
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "package-lock.json").write_text("{}")
    (tmp_path / "backend/node_modules").mkdir()

    commands, _ = install_commands(tmp_path, tmp_path, settings)

    assert [command for command in commands if "npm" in command] == expected
