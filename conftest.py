"""Hooks for the example. The package's own tests have theirs in tests/conftest.py."""

import re


def pytest_aigate_redact(text):
    """Customer numbers stay out of journals and reports."""
    return re.sub(r"\bCUS-\d{6}\b", "[customer]", text)


def pytest_ignore_collect(collection_path, config):
    """Gating the example is not the time to run the package's own tests."""
    gating = config.getoption("aigate_candidate", None)
    return True if gating and collection_path.is_relative_to(config.rootpath / "tests") else None
