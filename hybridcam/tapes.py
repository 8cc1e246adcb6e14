"""CAM's history keys, and the requests that a host would settle in silence. Tapes count from 0, as h0 to h5 do."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from hybridcam.errors import Refusal
from hybridcam.namelist import as_list

if TYPE_CHECKING:
    from hybridcam.clock import Clock

TAPES = 6
# The keys with one value for each tape, and their defaults on the first tape and on the others
PER_TAPE = {
    "nhtfrq": (0, -24),
    "mfilt": (1, 30),
    "ndens": (2, 2),
    "avgflag_pertape": ("A", "A"),
    "hist_lon_stride": (1, 1),
    "hist_first_step": (1, 1),
    "hist_last_step": (0, 0),
}


def _per_tape(key: str) -> BeforeValidator:
    def fill(given: Any) -> tuple[Any, ...]:
        values, (first, others) = as_list(given), PER_TAPE[key]
        if len(values) > TAPES:
            raise ValueError(f"there are only {TAPES} tapes")
        values = values + [None] * (TAPES - len(values))
        return tuple((others if tape else first) if value is None else value for tape, value in enumerate(values))

    return BeforeValidator(fill)


def _texts(given: Any) -> tuple[Any, ...]:
    return tuple(text for text in as_list(given) if text is not None and str(text).strip())


_UNSET: Any = Field(None, validate_default=True)
UPPER = BeforeValidator(lambda text: text.upper() if isinstance(text, str) else text)
Texts = Annotated[tuple[str, ...], BeforeValidator(_texts)]
Count = Annotated[int, Field(ge=1)]
Statistic = Annotated[Literal["A", "I", "X", "M"], UPPER]  # mean, instant, maximum, minimum


def parse_entry(entry: str) -> tuple[str, str]:
    """The field and the statistic of 'T:A'. That of 'T' is ''."""
    name, _, statistic = entry.upper().partition(":")
    return name.strip(), statistic.strip()


class HistorySettings(BaseModel):
    model_config = ConfigDict(frozen=True)

    empty_htapes: bool = False
    fincl1: Texts = ()
    fincl2: Texts = ()
    fincl3: Texts = ()
    fincl4: Texts = ()
    fincl5: Texts = ()
    fincl6: Texts = ()
    fexcl1: Texts = ()
    fexcl2: Texts = ()
    fexcl3: Texts = ()
    fexcl4: Texts = ()
    fexcl5: Texts = ()
    fexcl6: Texts = ()
    nhtfrq: Annotated[tuple[int, ...], _per_tape("nhtfrq")] = _UNSET
    mfilt: Annotated[tuple[Count, ...], _per_tape("mfilt")] = _UNSET
    ndens: Annotated[tuple[Literal[1, 2], ...], _per_tape("ndens")] = _UNSET
    avgflag_pertape: Annotated[tuple[Statistic, ...], _per_tape("avgflag_pertape")] = _UNSET
    hist_lon_stride: Annotated[tuple[Count, ...], _per_tape("hist_lon_stride")] = _UNSET
    hist_first_step: Annotated[tuple[Count, ...], _per_tape("hist_first_step")] = _UNSET
    hist_last_step: Annotated[tuple[Annotated[int, Field(ge=0)], ...], _per_tape("hist_last_step")] = _UNSET

    def included(self, tape: int) -> list[tuple[str, str]]:
        entries = [parse_entry(entry) for entry in getattr(self, f"fincl{tape + 1}")]
        for name, statistic in entries:
            if statistic not in ("", "A", "I", "X", "M"):
                raise Refusal(
                    f"fincl{tape + 1}: in '{name}:{statistic}' the letter after the colon must be A, I, X or M"
                )
        return entries

    def excluded(self, tape: int) -> list[str]:
        return [name.strip().upper() for name in getattr(self, f"fexcl{tape + 1}")]

    def holds_fields(self, tape: int) -> bool:
        return bool(self.included(tape)) or not (tape or self.empty_htapes)

    def interval(self, tape: int, step_seconds: int) -> int:
        """In steps; 0 is a calendar month."""
        frequency = self.nhtfrq[tape]
        return frequency if frequency >= 0 else -frequency * 3600 // step_seconds

    def records(self, tape: int, clock: "Clock", steps: int) -> int:
        """How many a run of so many steps writes."""
        before, last = self.hist_first_step[tape] - 1, min(self.hist_last_step[tape] or steps, steps)
        if last <= before:
            return 0
        interval = self.interval(tape, clock.step_seconds)
        return last // interval - before // interval if interval else clock.periods("MONTHLY", before, last)

    def refuse_conflicts(self, given: Mapping[str, Any], clock: "Clock", steps: int) -> None:
        """Refuse what would not be written as it was asked for. `given` are the keys as they were typed."""
        for tape in filter(self.holds_fields, range(TAPES)):
            self._check_fields(tape, clock.step_seconds)
            frequency = f"nhtfrq({tape + 1})={self.nhtfrq[tape]}"
            if min(self.nhtfrq[tape], 0) * 3600 % clock.step_seconds:
                raise Refusal(f"{frequency} is not a whole number of steps of {clock.step_seconds} s")
            was_asked_for = self.included(tape) or "nhtfrq" in given
            if was_asked_for and not self.records(tape, clock, steps):
                first, last = self.hist_first_step[tape], min(self.hist_last_step[tape] or steps, steps)
                raise Refusal(
                    f"tape h{tape} would never be written: no interval of {frequency} ends in steps {first} to {last}"
                )
        # Earlier values of a list may only be keeping places, so the last one shows what was meant.
        for key in sorted(PER_TAPE.keys() & given.keys()):
            self._check_last_value(key, len(as_list(given[key])) - 1, given, clock.step_seconds)

    def _check_fields(self, tape: int, step_seconds: int) -> None:
        key, seen = f"fincl{tape + 1}", dict[str, str]()
        for name, statistic in self.included(tape):
            if name in self.excluded(tape):
                raise Refusal(f"{name} is in both {key} and fexcl{tape + 1}")
            if statistic not in ("", "I") and self.interval(tape, step_seconds) == 1:
                raise Refusal(f"{key}: {name}:{statistic} needs a longer nhtfrq; a tape of every step holds instants")
            statistic = statistic or self.avgflag_pertape[tape]
            if seen.setdefault(name, statistic) != statistic:
                raise Refusal(f"{key} has {name}:{seen[name]} and {name}:{statistic}; put one on another tape")

    def _check_last_value(self, key: str, tape: int, given: Mapping[str, Any], step_seconds: int) -> None:
        value, fields = as_list(given[key])[tape], f"fincl{tape + 1}"
        if not self.holds_fields(tape):
            if fields not in given:  # which has turned the tape off on purpose
                raise Refusal(
                    f"{key}({tape + 1})={value} is for tape h{tape}, which is empty; give {fields} or drop it"
                )
        elif key == "avgflag_pertape":
            usual, entries = self.avgflag_pertape[tape], self.included(tape)
            if usual != "I" and self.interval(tape, step_seconds) == 1:
                raise Refusal(f"{key}({tape + 1})={usual} needs a longer nhtfrq; a tape of every step holds instants")
            if (tape or self.empty_htapes) and all(statistic not in ("", usual) for _, statistic in entries):
                raise Refusal(f"{key}({tape + 1})={usual} has no effect: every field of {fields} names its own")
