"""The HTML report: one file, which needs no network."""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from harness.files import replacing
from harness.report import comparison_words, units
from harness.report.page.content import gather


def write_page(results: Path, head: str | None, path: Path) -> None:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__name__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: "" if value is None else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}
    template = environment.get_template("page.html")
    page = template.render(
        vars(gather(results, head)), units=units, words=comparison_words, plotly=get_plotlyjs()
    )
    with replacing(path) as draft:
        draft.write_text(page, encoding="utf-8")
