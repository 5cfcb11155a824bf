"""Finds the commit that a change is compared with, from the event that started a GitHub workflow.

The written workflow and the action both ask here, through `aigate base`.
"""

import json
import os
import re
import subprocess
from pathlib import Path

from pytest_aigate.util.errors import ConfigError


def choose_base() -> str | None:
    """The base, fetched if need be. None if the event is about no change, such as a schedule.

    `origin/BRANCH` is pointed at it, so that a `git:` baseline is the same commit. That branch may
    have moved on since the event, and the usual checkout does not fetch it at all.
    """
    try:
        branch, commit = _from_event()
    except (OSError, ValueError, LookupError, TypeError, AttributeError):
        raise ConfigError(
            "GITHUB_EVENT_PATH names no GitHub event; outside GitHub Actions, "
            "give the commit to --aigate-base yourself"
        ) from None
    if commit:
        _git("update-ref", f"refs/remotes/origin/{branch.removeprefix('refs/heads/')}", commit)
    return commit


def _from_event() -> tuple[str, str | None]:
    """The branch that the change goes into, and the commit of it that the change builds on."""
    event = json.loads(Path(os.environ["GITHUB_EVENT_PATH"]).read_bytes())
    if group := event.get("merge_group"):
        # It holds the changes that are ahead in the queue, which the branch does not have yet.
        return group["base_ref"], _fetched(group["base_sha"])
    if request := event.get("pull_request"):
        branch = request["base"]["ref"]
        headers = _git("cat-file", "commit", "HEAD").partition("\n\n")[0]
        parents = re.findall(r"(?m)^parent (\w+)", headers)  # a shallow clone hides them otherwise
        # GitHub's trial merge can be onto a newer commit than the base that the event names.
        is_the_trial_merge = parents[1:] == [request["head"]["sha"]]
        return branch, _fetched(parents[0]) if is_the_trial_merge else _merge_base(branch)
    ref, main = os.environ["GITHUB_REF"], event.get("repository", {}).get("default_branch")
    if not main or not ref.startswith("refs/heads/"):
        return ref, None
    if ref != f"refs/heads/{main}":
        # Not the push before: that may have been blocked, and this one would then hide its break.
        return main, _merge_base(main)
    before = event.get("before", "")
    return main, _fetched(before) if before.strip("0") else None  # a first push has only zeros


def _fetched(commit: str) -> str:
    if not _has(commit):
        _fetch(commit, if_shallow="--depth=1")
    return commit


def _merge_base(branch: str) -> str:
    ref = f"refs/remotes/origin/{branch}"
    if _is_shallow() or not _has(ref):
        _fetch(f"+refs/heads/{branch}:{ref}", if_shallow="--unshallow")
    return _git("merge-base", "HEAD", ref)


def _fetch(what: str, *, if_shallow: str) -> None:
    _git("fetch", "--no-tags", *([if_shallow] if _is_shallow() else []), "origin", what)


def _is_shallow() -> bool:
    return _git("rev-parse", "--is-shallow-repository") == "true"


def _has(name: str) -> bool:
    return subprocess.run(["git", "cat-file", "-e", name], capture_output=True).returncode == 0


def _git(*arguments: str) -> str:
    done = subprocess.run(["git", *arguments], capture_output=True, text=True, errors="replace")
    if done.returncode:
        raise ConfigError(
            f"the base cannot be found, since `git {arguments[0]}` failed "
            f"({' '.join(done.stderr.split())}); check out with `fetch-depth: 0`"
        )
    return done.stdout.strip()
