"""Which stretches of time were watched, and why the others were not."""

from typing import NamedTuple

from mmfish.field.scene import Scene

WATCHED, NO_PICTURE, BLACK, FROZEN = "watched", "no picture", "black", "frozen"
_LONGEST_PAUSE = 3.0  # seconds between two frames
_FROZEN_AFTER = 2.0


class Span(NamedTuple):
    start_s: float
    end_s: float
    state: str


class Coverage:
    """``spans`` follow one another without gaps. An empty tank may be still, and a boat's view not."""

    def __init__(self, notices_freezing: bool, start_s: float = 0.0) -> None:
        self.notices_freezing, self.end_s = notices_freezing, start_s
        self.spans: list[Span] = []

    def _extend(self, end_s: float, state: str) -> None:
        if end_s > self.end_s:
            start_s = self.spans.pop().start_s if self.spans and self.spans[-1].state == state else self.end_s
            self.spans.append(Span(start_s, end_s, state))
            self.end_s = end_s

    def add_silence(self, time_s: float) -> None:
        if time_s - self.end_s > _LONGEST_PAUSE or not self.spans or self.spans[-1].state == NO_PICTURE:
            self._extend(time_s, NO_PICTURE)

    def add_frame(self, time_s: float, scene: Scene) -> None:
        if time_s - self.end_s > _LONGEST_PAUSE or (self.spans and self.spans[-1].state == NO_PICTURE):
            self._extend(time_s, NO_PICTURE)
            self._extend(time_s + 1e-3, BLACK if scene.is_black else WATCHED)
        elif scene.is_black:
            self._extend(time_s, BLACK)
        elif self.notices_freezing and time_s - scene.still_since >= _FROZEN_AFTER:
            if self.spans and self.spans[-1].state == WATCHED:  # it has been frozen since it last changed
                self.end_s = (last := self.spans.pop()).start_s
                self._extend(min(scene.still_since, last.end_s), WATCHED)
            self._extend(time_s, FROZEN)
        else:
            self._extend(time_s, WATCHED)
