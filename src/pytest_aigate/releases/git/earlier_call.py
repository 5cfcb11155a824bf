"""Today's application, called with the settings and adapters that a revision had."""

import shutil
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.base import Call, Release, ReleaseSettings
from pytest_aigate.releases.git.checkout import Checkout, is_installed, write_revision
from pytest_aigate.releases.git.earlier_release import release_in
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.replies.traces.sources import TakeSpans
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ApplicationError, ConfigError


class EarlierCall(Release[ReleaseSettings]):
    """It runs in a copy of the working tree, which shares the files that git ignores."""

    def __init__(
        self,
        then: Release[Any],
        revision: Revision,
        differing: Collection[str],
        adapters: Mapping[str, str],
    ) -> None:
        super().__init__(then.settings, then.root)
        self._then, self._revision = then, revision
        self._differing, self._adapters = differing, adapters

    def _write_to(self, top: Path) -> None:
        """Today's call is under way, and what that writes, such as a .env, must stay out."""
        revision = self._revision

        def is_older_than_the_run(path: str) -> bool:
            return (revision.top / path).lstat().st_ctime < self.resources.started

        write_revision(revision, top, self.root, ())
        tracked = revision.tracked_today()
        for path in self._differing:
            original, copy = revision.top / path, top / path
            copy.unlink(missing_ok=True)
            copy.parent.mkdir(parents=True, exist_ok=True)
            if text := self._adapters.get(path):
                copy.write_bytes(text.encode())
                copy.chmod(0o755)
            elif path in self._adapters or not original.exists():
                continue
            elif is_older_than_the_run(path):
                shutil.copy(original, copy, follow_symlinks=False)
            elif path in tracked:
                raise ConfigError(f"{path} has been written to since the run began")
        for path in (path for path in revision.ignored_paths() if "__pycache__" not in path):
            if is_installed(revision.top / path, revision.top) or is_older_than_the_run(path):
                (top / path).parent.mkdir(parents=True, exist_ok=True)
                with suppress(FileExistsError):
                    (top / path).symlink_to(revision.top / path)

    def open(self, cases: Sequence[Case]) -> None:
        then, checkout = self._then, Checkout(self._revision, self.root, "earlier call")
        self.resources.closing.callback(checkout.remove)
        self._write_to(checkout.top)
        variables = environment.at_start() | then.settings.env
        self._release = release_in(checkout, then.kind, then.settings, then, variables, None)
        self._release.resources, self._release.reply_hooks = self.resources, then.reply_hooks
        self._release.open(cases)

    async def start(self) -> None:
        await self._release.start()

    async def answer(self, call: Call) -> Reply:
        try:
            return await self._release.answer(call)
        except RunStopped as stop:  # such as for a reply that the earlier `reply` cannot read
            raise ApplicationError(str(stop)) from None

    def own_spans(self) -> TakeSpans | None:
        return self._release.own_spans()

    async def close(self) -> None:
        await self._release.close()
