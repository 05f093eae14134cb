"""What became of a variant: the runner's event, or why there is none."""

import re
from dataclasses import dataclass, field, replace
from typing import Optional

from cuconform.runner.events import Variant
from cuconform.runner.process import Died, backtrace_lines

# A crash in one of these, as in abort or memcpy, is its caller's.
_SYSTEM_LIBRARY = re.compile(r"(lib(c|m|dl|pthread|gcc_s|stdc\+\+)[-.]|ld-|linux-vdso)")


@dataclass(frozen=True)
class Reason:
    """Why a variant has a verdict that no transcript can change."""

    status: str
    cause: str  # short, and equal across cases that share it
    message: str = ""
    call: str = ""
    line: int = 0
    mistake: bool = False  # of the case or of our own, so that it says nothing about the driver
    kind: str = ""  # this and the rest are as in a finding
    result: str = ""
    missing: str = ""
    frame: str = ""


@dataclass
class Outcome:
    event: Variant = field(default_factory=Variant)  # empty if the runner sent none
    reason: Optional[Reason] = None
    skipped: bool = False  # it was given the reason of others without running


def mistake(message: str, line: int = 0) -> Reason:
    return Reason("inconclusive", message, line=line, mistake=True)


def _blamed(frames: list[str]) -> str:
    return next((frame for frame in frames if not _SYSTEM_LIBRARY.match(frame)), "")


def reason_for(death: Died) -> Reason:
    cause = f"{death.symbol} {death.how}" if death.label else f"the runner {death.how}"
    if death.status == "inconclusive":
        return mistake(cause)
    call = "" if death.elsewhere else death.symbol
    cause = f"a thread of the driver {death.how}" if death.elsewhere else cause
    return Reason(death.status, cause, str(death), call, kind="death", frame=_blamed(death.frames))


def with_backtrace(reason: Reason, frames: list[str]) -> Reason:
    """For the death of a second process."""
    message = "\n".join([reason.message, *backtrace_lines(frames)])
    return replace(reason, message=message, frame=_blamed(frames))


def spared(reason: Reason) -> Reason:
    """For a variant that is not run. Another one's backtrace and output are not its own."""
    return replace(reason, message=reason.message.partition("\n")[0], frame="")


def outcome_of(event: Variant) -> Outcome:
    reason = None
    if error := event.error:
        call = error.call.partition(" ")[0]
        cause = f"{call} returned {error.code}" if call and error.code else error.message
        status = error.verdict if error.verdict in ("crash", "timeout") else "fail"
        kind = "result" if error.code else "promise" if status == "fail" else "death"
        kind = "revision" if error.version else "missing" if error.missing else kind
        facts = kind, error.code, error.missing
        reason = Reason(status, cause, error.message, call, error.line, False, *facts)
    elif event.mistake:
        reason = mistake(event.mistake.message, event.mistake.line)
    elif event.unsupported:
        reason = Reason("unsupported", event.unsupported)
    elif event.abandoned:
        reason = Reason("inconclusive", event.inconclusive)
    return Outcome(event, reason)
