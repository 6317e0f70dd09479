"""How a worker's function says which item it is at, so that a crash or a hang costs only that item."""

import mmap
import signal
import struct
from dataclasses import dataclass, field

from packline.core.errors import DataError, Reason

MARK = struct.Struct("q")
NO_STEP = -1


@dataclass
class CrashHistory:
    """What earlier tries of the same call met."""

    seconds: float
    # Steps at which a worker died once. That may have been bad luck, so they get one more try.
    suspect: set[int] = field(default_factory=set)
    # Steps that killed two workers. The function must leave them out.
    failed: dict[int, Reason] = field(default_factory=dict)


class CrashMarker:
    def __init__(self, history: CrashHistory, mark: mmap.mmap) -> None:
        self.seconds = history.seconds
        self.suspect = history.suspect
        self.failed = history.failed
        self._mark = mark

    def begin(self, step: int, *, timed: bool = True) -> None:
        MARK.pack_into(self._mark, 0, step)
        # SIGALRM has no handler, so it ends the process even inside a decoder's C code.
        signal.setitimer(signal.ITIMER_REAL, self.seconds if timed else 0)

    def begin_reading(self, what: object) -> None:
        """Begin a call that is one step with no time limit. Raises DataError if that has crashed twice."""
        if self.failed:
            raise DataError(f"{what} is garbled: reading it crashes or hangs.")
        self.begin(0, timed=False)

    def end(self) -> None:
        self.begin(NO_STEP, timed=False)
