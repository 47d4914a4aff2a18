"""The zoo and job files. Importing this loads neither onnx nor any model."""

from harness.zoo.jobs import Job, Selection, load_job, select
from harness.zoo.reading import load_zoo
from harness.zoo.schema import ORIGINAL, ModelEntry, Variant, Zoo

__all__ = ["ORIGINAL", "Job", "ModelEntry", "Selection", "Variant", "Zoo", "load_job", "load_zoo", "select"]
