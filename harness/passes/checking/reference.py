"""What the original computes with the optimiser off, and how far rounding moves that."""

from collections.abc import Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import onnx_ir as ir

from harness.errors import InputError, describe
from harness.passes.checking.measures import UNLIKE, Distance, arrays, distance, worst
from harness.passes.checking.noise import nudged_feeds, nudged_model, random_nodes
from harness.passes.checking.result import Unrunnable
from harness.passes.checking.running import Session, Tensors, session_of
from harness.passes.checking.samples import Sample
from harness.runtime.settings import REFERENCE


class Reference:
    """The original's outputs on the samples that it accepts.

    A seeded random operator gives a new draw on each run, so every session that is compared
    with these must run the same samples in the same order, though it may stop early.
    """

    def __init__(self, model: ir.Model, path: Path, samples: Sequence[Sample]) -> None:
        self.model = model
        self.samples, self.outputs = _accepted(path, samples)
        if len(self.samples) < len(samples) and random_nodes(model):
            self.samples, self.outputs = _accepted(path, self.samples)
        self.names = list(self.outputs[0])
        # Enough for the noise floor and the timed settings: the timed points, and one more.
        self.core_samples = self.samples[: 1 + sum(sample.timed for sample in self.samples)]

    @cached_property
    def nudged_outputs(self) -> list[Tensors]:
        """The outputs with the weights and inputs rounded differently. None stands for a failure."""
        session = session_of(nudged_model(self.model))
        outputs = []
        for sample in self.core_samples:
            try:
                outputs.append(session(nudged_feeds(sample.feeds, sample.seed)))
            except Exception:
                outputs.append(dict.fromkeys(self.names))
        return outputs

    @cached_property
    def noise(self) -> dict[str, Distance]:
        pairs = list(zip(self.outputs, self.nudged_outputs, strict=False))
        return {
            name: worst([distance(ours[name], moved[name]) for ours, moved in pairs]) for name in self.names
        }

    def measured_noise_floor(self) -> float | None:
        """The largest noise floor, if anything has needed one. Where even shapes move, it counts as 1."""
        if "nudged_outputs" not in vars(self):
            return None
        return max(1.0 if each.overall == UNLIKE.overall else each.overall for each in self.noise.values())

    def blind_spot(self) -> str | None:
        """Why agreeing with these outputs would prove nothing, if so."""
        filled = {
            name: [array for each in self.outputs for array in arrays(each[name]) if array.size]
            for name in self.names
        }
        for name, found in filled.items():
            if found and all(array.dtype.kind == "f" and np.isnan(array).all() for array in found):
                return f"output {name!r} of the original is all NaN on these feeds"
        return None if any(filled.values()) else "every output of the original is empty on these feeds"


def _accepted(path: Path, samples: Sequence[Sample]) -> tuple[list[Sample], list[Tensors]]:
    try:
        session = Session(path, REFERENCE)
    except (InputError, MemoryError):
        raise
    except Exception as error:
        raise Unrunnable(describe(error).replace(str(path), "the model")) from error
    accepted, outputs = [], []
    for sample in samples:
        try:
            outputs.append(session(sample.feeds))
            accepted.append(sample)
        except MemoryError:
            raise
        except Exception as error:
            if sample.timed:
                raise Unrunnable(f"at {sample.label}: {describe(error)}") from error
    return accepted, outputs
