"""What one process knows about one endpoint: its pace, its concurrency and its prices."""

import asyncio
import math

from pytest_aigate.calls.settings import CallSettings
from pytest_aigate.calls.spending import CaseSpend
from pytest_aigate.guest.slots import Slots
from pytest_aigate.records.spending import Role
from pytest_aigate.util import clock

_CASES_BEFORE_GIVING_UP = 8
_CASES_TURNED_AWAY = 3
_SILENCE_BEFORE_GIVING_UP_S = 5.0
_PAUSE_AFTER_A_REFUSAL_S = 0.25
_RECOVERY_A_SECOND = 0.25
_RATE_WINDOW_S = 65.0  # providers count requests by the minute


class Endpoint:
    def __init__(
        self, role: Role, name: str, settings: CallSettings, concurrency: int, outage_wait_s: float
    ) -> None:
        self.role, self.name, self.settings = role, name, settings
        self.outage_wait_s = outage_wait_s
        self.usual_cost = self.highest_cost = settings.cost_per_call
        self._priced_calls = 0
        self.slots = Slots(concurrency)
        self._concurrency = concurrency
        self._limit_after_cut = float(concurrency)
        self._next_start = self._paused_until = 0.0
        self._last_answer = self._last_cut = -math.inf
        self._stranded: set[str] = set()

    async def wait_for_turn(self, share: float) -> None:
        while (now := clock.now()) < (start := max(self._next_start, self._paused_until)):
            await asyncio.sleep(start - now)
        if per_minute := self.settings.requests_per_minute:
            self._next_start = now + 60 / (per_minute * share)

    def answered(self) -> None:
        self._last_answer = clock.now()
        self._stranded.clear()
        if (limit := self.slots.limit) < self._concurrency:
            # The limit grows back slowly, or quick answers would restore it before the next rate
            # limit could show that it is still too high.
            since_the_cut = self._last_answer - self._last_cut
            most = self._limit_after_cut * (1 + _RECOVERY_A_SECOND * since_the_cut)
            self.slots.limit = min(self._concurrency, limit + 1 / limit, most)

    @property
    def has_priced_calls(self) -> bool:
        """Whether its costs are known from replies, and not from `cost_per_call` alone."""
        return self._priced_calls > 0

    def priced(self, cost: float) -> None:
        if self._priced_calls or cost != self.settings.cost_per_call:
            count, usual = self._priced_calls, self.usual_cost or 0.0
            self.usual_cost = round((usual * count + cost) / (count + 1), 9)
            self.highest_cost = max(cost, self.highest_cost or 0.0) if count else cost
            self._priced_calls += 1

    def rate_limited(self, sent_at: float, retry_after: float | None) -> None:
        """Halve the calls in flight, once for each burst of refusals. `answered` restores them."""
        now = clock.now()
        pause_s = _PAUSE_AFTER_A_REFUSAL_S if retry_after is None else retry_after
        self._paused_until = max(self._paused_until, now + pause_s)
        if sent_at >= self._last_cut:
            self.slots.limit = self._limit_after_cut = max(1.0, self.slots.limit / 2)
            self._last_cut = now

    @property
    def answered_lately(self) -> bool:
        return clock.now() - self._last_answer < _RATE_WINDOW_S

    @property
    def has_answered(self) -> bool:
        return self._last_answer > -math.inf

    def turned_away(self, spend: CaseSpend) -> bool:
        """Note a case whose error points to a wrong setting. Returns True once enough have."""
        self._stranded.add(spend.case_id)
        return len(self._stranded) >= _CASES_TURNED_AWAY

    def seems_dead(self, spend: CaseSpend) -> bool:
        """Note a case that ran out of retries. Returns True once enough have, with no answer
        since they began.
        """
        if self._last_answer < spend.opened < clock.now() - _SILENCE_BEFORE_GIVING_UP_S:
            self._stranded.add(spend.case_id)
        return len(self._stranded) >= _CASES_BEFORE_GIVING_UP
