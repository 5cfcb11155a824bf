"""Fixtures for tests that run on both databases. Import `postgres` and `team_url`."""

import pytest

from support.postgres import postgres as postgres

TEAM_TABLE = '[history]\nurl = "${HISTORY_URL}"\n'


@pytest.fixture(params=["sqlite", "postgresql"])
def team_url(request, tmp_path, monkeypatch):
    """An empty database, which `TEAM_TABLE` names."""
    url = f"sqlite:///{tmp_path / 'team.sqlite'}"
    if request.param == "postgresql":
        url = request.getfixturevalue("postgres").new_database()
    monkeypatch.setenv("HISTORY_URL", url)
    return url
