"""How a case can end."""

from enum import StrEnum


class Status(StrEnum):
    OK = "ok"
    UNVERIFIABLE = "unverifiable"  # Timed, but too noisy or random to check.
    WRONG = "wrong"
    UNRUNNABLE = "unrunnable"  # onnxruntime refuses the original; it is still analysed.
    FAILED = "failed"
    CRASHED = "crashed"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out_of_memory"


TIMED = (Status.OK, Status.UNVERIFIABLE)
