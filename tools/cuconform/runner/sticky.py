"""Finds the axis values that spoil a context, so that sticky errors cost few restarts.

They matter when no function can be blamed: see hazards.py.
"""

from __future__ import annotations

from cuconform.record import Axes

_FEWEST_SPOILT = 3
Values = frozenset[tuple[str, str]]


class Pattern:
    """The axis values that a case's latest spoilt variants share, and no healthy one has."""

    def __init__(self) -> None:
        self._healthy: list[Values] = []
        self._shared: Values | None = None
        self._size = 0
        self.spoilt = 0

    def note_healthy(self, axes: Axes) -> None:
        self._healthy.append(frozenset(axes.items()))

    def note_spoilt(self, axes: Axes) -> None:
        values = frozenset(axes.items())
        self.spoilt += 1
        if self._shared is None or any(self._shared & values <= each for each in self._healthy):
            self._shared, self._size = values, 1
        else:
            self._shared, self._size = self._shared & values, self._size + 1

    def covers(self, axes: Axes) -> bool:
        if self._shared is None or self._size < _FEWEST_SPOILT:
            return False
        return self._shared <= axes.items()
