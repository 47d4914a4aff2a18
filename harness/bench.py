"""A zoo as pytest-benchmark cases: `pytest -p harness.bench --pyargs harness.bench [--job FILE]`."""

import itertools
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from harness.cli.options import DEFAULT_ZOO
from harness.errors import InputError
from harness.report.pytest_benchmark import case_name
from harness.runner.cases import point_label
from harness.runner.rebuilding import rebuild
from harness.runner.request import Request
from harness.runtime.session import open_session
from harness.runtime.settings import Settings
from harness.store.folder import results_folder
from harness.store.status import Status


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--zoo", type=Path, default=DEFAULT_ZOO, help="The zoo file.")
    parser.addoption("--job", type=Path, help="A job file (default: the whole zoo).")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "zoo_case" not in metafunc.fixturenames or hasattr(metafunc, "has_zoo_cases"):
        return
    # pytest calls this twice: once for the plugin, and once for the module of tests.
    vars(metafunc)["has_zoo_cases"] = True
    zoo, job = metafunc.config.getoption("zoo"), metafunc.config.getoption("job")
    try:
        request = Request.read(zoo, job, results_folder(None, zoo))
    except InputError as error:
        pytest.fail(str(error), pytrace=False)
    cases = {
        case_name(each.entry.name, variant.name, point_label(point), settings.label): (
            request,
            each.entry.name,
            variant.name,
            point,
            settings,
        )
        for each in request.selections
        for variant, point, settings in itertools.product(each.variants, each.points, each.settings)
    }
    metafunc.parametrize("zoo_case", cases.values(), ids=list(cases))


def test_latency(benchmark: Any, zoo_case: tuple[Request, str, str, dict[str, int], Settings]) -> None:
    request, model, variant, point, settings = zoo_case
    row = rebuild(request.zoo.path, model, variant, request.results, [point], [settings]).row(0, named=True)
    if row["failed"]:
        pytest.fail(f"{row['status']}: {row['cause']}", pytrace=False)
    if row["status"] == Status.UNRUNNABLE:
        pytest.skip(row["cause"])
    depot = request.depot
    with depot.scratch() as scratch, np.load(depot.checkout(row["feeds"], scratch)) as archive:
        session = open_session(depot.checkout(row["artifact"], scratch), settings)
        benchmark.group = model
        benchmark(session.run, None, {each.name: archive[each.name] for each in session.get_inputs()})
