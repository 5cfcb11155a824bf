"""Publishes a report through GitHub's API: a Check Run, and a comment that later runs rewrite."""

import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import Any

import httpx

from pytest_aigate.records.report import Report
from pytest_aigate.reports import markdown, phrases
from pytest_aigate.reports.github.actions import breached_cases
from pytest_aigate.reports.summary import summarise
from pytest_aigate.util.errors import ConfigError
from pytest_aigate.util.retry_after import retry_after
from pytest_aigate.util.text import clip, describe, digest


@dataclass(frozen=True)
class Target:
    repository: str
    commit: str
    pull_request: int | None
    run_url: str | None


def find_target(repository: str | None, commit: str | None, pull_request: int | None) -> Target:
    """What is not given comes from the environment of GitHub Actions."""
    repository = repository or os.environ.get("GITHUB_REPOSITORY", "")
    if not re.fullmatch(r"[\w.-]+/[\w.-]+", repository, re.ASCII):
        raise ConfigError(f"--repository: '{repository}' is not OWNER/NAME; name the repository")
    head, number = _from_event()
    commit = commit or head or os.environ.get("GITHUB_SHA", "")
    if not re.fullmatch(r"[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", commit):
        raise ConfigError(f"--commit: '{commit}' is not a full hash; use `git rev-parse HEAD`")
    server, run = os.environ.get("GITHUB_SERVER_URL"), os.environ.get("GITHUB_RUN_ID")
    run_url = f"{server}/{repository}/actions/runs/{run}" if server and run else None
    return Target(repository, commit, pull_request or number, run_url)


def _from_event() -> tuple[str | None, int | None]:
    """On a pull request GITHUB_SHA is a trial merge, where a check would be seen by nobody."""
    if not (path := os.environ.get("GITHUB_EVENT_PATH")):
        return None, None
    try:
        event: Any = json.loads(Path(path).read_bytes())
        if request := event.get("pull_request"):
            return request["head"]["sha"], request["number"]
        if run := event.get("workflow_run"):
            return run["head_sha"], next((r["number"] for r in run["pull_requests"] or ()), None)
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise ConfigError(f"GITHUB_EVENT_PATH: {path} is not a GitHub event; unset it") from None
    return None, None


_ATTEMPTS = 3
_LONGEST_WAIT_S = 60
_PAGE = 100


class GitHubError(Exception):
    pass


class NotPermitted(GitHubError):
    """The token may not do this, as on a pull request from a fork."""


class Api(httpx.Client):
    def __init__(self, url: str, token: str) -> None:
        headers = {"authorization": f"Bearer {token}", "accept": "application/vnd.github+json"}
        super().__init__(base_url=url, headers=headers, timeout=30)

    def call(self, method: str, path: str, body: object = None) -> Any:
        attempt = 1
        while True:
            try:
                response = self.request(method, path, json=body)
                if response.is_success:
                    return response.json()
            except (httpx.HTTPError, ValueError) as error:
                raise GitHubError(f"{method} {path}: {describe(error)}") from None
            wait = _wait(response, attempt)
            if wait is None or wait > _LONGEST_WAIT_S or attempt == _ATTEMPTS:
                kind = NotPermitted if response.status_code == 403 and wait is None else GitHubError
                detail = clip(" ".join(response.text.split()), 300)
                raise kind(f"{method} {path}: HTTP {response.status_code}: {detail}")
            time.sleep(wait)
            attempt += 1

    def pages(self, path: str) -> Iterator[Any]:
        for number in count(1):
            items = self.call("GET", f"{path}?per_page={_PAGE}&page={number}")
            yield from items
            if len(items) < _PAGE:
                return


def _wait(response: httpx.Response, attempt: int) -> float | None:
    """Seconds until another attempt, or None when there should be none."""
    status, headers = response.status_code, response.headers
    asked = retry_after(headers)
    if status >= 500:  # a POST may have taken effect, and repeating it would post twice
        backoff = float(attempt) if asked is None else asked
        return None if response.request.method == "POST" else backoff
    if status not in (403, 429):
        return None
    if asked is not None:
        return asked
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdigit():
        return max(int(reset) - time.time(), 0)
    return _LONGEST_WAIT_S if status == 429 or "rate limit" in response.text else None


LONGEST_BODY = 65_535
_ANNOTATIONS_IN_A_REQUEST = 50
_MOST_ANNOTATIONS = 200
# Anything else is a failure: a required check counts `neutral` and `skipped` as passed.
_CONCLUSIONS: dict[str | None, str] = {"PASS": "success", "NEEDS_REVIEW": "action_required"}
_NO_REPORT = "## AI quality gate: no report\n\nThe run ended without one. Its log says why.\n"


@dataclass
class Publisher:
    api: Api
    target: Target
    name: str
    report: Report | None
    """None when the run left no report. That is published too, or an older PASS would stay up."""
    root: Path

    def check_run(self) -> str:
        """Returns its address."""
        report, path = self.report, f"/repos/{self.target.repository}/check-runs"
        title = phrases.title(report) if report else "no report"
        output = {"title": title, "summary": self._body()}
        notes = breached_cases(report, self.root, _MOST_ANNOTATIONS) if report else []
        size = _ANNOTATIONS_IN_A_REQUEST
        check = {
            "name": self.name,
            "head_sha": self.target.commit,
            "status": "completed",
            "conclusion": _CONCLUSIONS.get(report.verdict if report else None, "failure"),
            "output": output | {"annotations": notes[:size]},
        }
        check |= {"details_url": self.target.run_url} if self.target.run_url else {}
        created = self.api.call("POST", path, check)
        for start in range(size, len(notes), size):
            update = {"output": output | {"annotations": notes[start : start + size]}}
            self.api.call("PATCH", f"{path}/{created['id']}", update)
        return str(created["html_url"])

    def comment(self) -> str:
        """Returns its address."""
        issues = f"/repos/{self.target.repository}/issues"
        thread = f"{issues}/{self.target.pull_request}/comments"
        body = {"body": self._body()}
        if earlier := next(filter(self._is_ours, self.api.pages(thread)), None):
            posted = self.api.call("PATCH", f"{issues}/comments/{earlier['id']}", body)
        else:
            posted = self.api.call("POST", thread, body)
        return str(posted["html_url"])

    @property
    def _mark(self) -> str:
        return f"<!-- aigate {digest(self.name)} -->"

    def _body(self) -> str:
        run = f" · [run and full report]({self.target.run_url})" if self.target.run_url else ""
        footer = f"\n{markdown.escape(self.name)} at {self.target.commit}{run}\n\n{self._mark}"
        room = LONGEST_BODY - len(footer.encode())
        summary = markdown.fitted(summarise(self.report), room) if self.report else _NO_REPORT
        return summary + footer

    def _is_ours(self, comment: Any) -> bool:
        """A person who pasted the mark could rewrite the verdict in their own comment."""
        if not (comment.get("body") or "").rstrip().endswith(self._mark):
            return False
        author = comment.get("user") or {}
        if self._login:
            return bool(author.get("login") == self._login)
        return bool(author.get("type") == "Bot")

    @cached_property
    def _login(self) -> str | None:
        """None for an app's token, such as a workflow's, and whenever GitHub names no user."""
        with suppress(GitHubError, KeyError, TypeError):
            return str(self.api.call("GET", "/user")["login"])
        return None
