"""Today's application, called with the settings and adapters that a revision had."""

import os.path
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from pytest_aigate.cases.case import Case
from pytest_aigate.records.reply import Reply
from pytest_aigate.records.stops import RunStopped
from pytest_aigate.releases.base import Call, Release, ReleaseSettings
from pytest_aigate.releases.git.checkout import Checkout
from pytest_aigate.releases.git.earlier_release import release_in
from pytest_aigate.releases.git.repository import Revision
from pytest_aigate.replies.traces.sources import TakeSpans
from pytest_aigate.util import environment
from pytest_aigate.util.errors import ApplicationError


class EarlierCall(Release[ReleaseSettings]):
    """It runs in a copy of the working tree, which shares the files that git ignores."""

    def __init__(self, then: Release[Any], revision: Revision, adapters: Mapping[str, str]) -> None:
        super().__init__(then.settings, then.root)
        self._then, self._revision, self._adapters = then, revision, adapters

    def open(self, cases: Sequence[Case]) -> None:
        revision, then = self._revision, self._then
        checkout = Checkout(revision, self.root, "earlier call")
        self.resources.closing.callback(checkout.remove)
        checkout.root.mkdir(parents=True)
        paths = {*revision.tracked_today(), *revision.differing_paths()}
        files = [path for path in paths if os.path.isfile(revision.top / path)]
        for path in (*files, *self._adapters):  # so that nothing is written through a link
            (checkout.top / path).parent.mkdir(parents=True, exist_ok=True)
        for path in files:
            shutil.copy(revision.top / path, checkout.top / path)
        checkout.add_what_was_built(revision.top)
        for path, text in self._adapters.items():
            (checkout.top / path).unlink(missing_ok=True)
            if text:
                (checkout.top / path).write_bytes(text.encode())
                (checkout.top / path).chmod(0o755)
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
