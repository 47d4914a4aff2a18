import numpy as np
import pytest

from harness.shapes import shape_engine
from harness.shapes.verify import figures
from tests.hard_cases import CASES


@pytest.mark.parametrize("declared", [True, False], ids=["ranges", "no ranges"])
@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_every_dim_is_right_and_resolved(case, declared):
    rng = np.random.default_rng(0)
    engine = shape_engine(case.model(), case.ranges if declared else None)
    corners = [{dim: limits[end] for dim, limits in case.ranges.items()} for end in (0, 1)]
    for point in [*corners, case.random_point(rng)]:
        found = figures(engine, case.feeds(point, rng), point)
        assert found["wrong_shapes"] == 0
        assert (found["resolved_share"] == 1) == (case.name != "nonzero_data_dependent")
