"""How many requests a token may make. No I/O."""


class Rates:
    """A bucket for each token, which holds a minute's worth."""

    def __init__(self, a_minute: int) -> None:
        self._size, self._a_second = a_minute, a_minute / 60
        self._buckets: dict[str, tuple[float, float]] = {}

    def take(self, token_id: str, now: float) -> float:
        """0 if the request may go ahead, or else the seconds until one may."""
        level, then = self._buckets.get(token_id, (self._size, now))
        level = min(self._size, level + (now - then) * self._a_second)
        self._buckets[token_id] = (level - 1 if level >= 1 else level, now)
        return max(0, 1 - level) / self._a_second
