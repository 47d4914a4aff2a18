import json
from collections import Counter
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

from harness.verdicts.explaining import describe_counts
from tests.verdicts.nights import case, failure

ODD = "[red]a|b` <img src=x> \x1b[2J\n# @team"


def test_every_format_tells_the_same_story_and_keeps_names_as_text(project, cli, tmp_path):
    project.night(case(model=ODD), case(model="steady"), failure(model="broken"))
    assert "this first run is the baseline" in cli("compare", "--results", project.results)[1]
    project.night(case(1.1, model=ODD, nodes=11), case(model="steady"), failure(model="broken"))
    files = "--markdown", tmp_path / "out.md", "--junit", tmp_path / "out.xml"

    status, text, _ = cli("compare", "--results", project.results, *files)
    assert status == 1
    assert all(part in text for part in ("[red]a|b", "+10.0%", "nodes: 10 -> 11 (worse)", "it broke"))
    assert "\x1b" not in text

    content = json.loads(cli("compare", "--results", project.results, "--json")[1])
    assert (content["exit"], content["counts"]) == (1, {"regressed": 1, "failed": 1, "unchanged": 1})
    assert (content["cases"][0]["model"], content["cases"][0]["ratio"]) == (ODD, pytest.approx(1.1))

    page = MarkdownIt("commonmark").enable("table").render((tmp_path / "out.md").read_text())
    assert "<img" not in page
    assert "<h1" not in page
    assert "<td><code>[red]a|b` &lt;img" in page
    assert page.index("regressed</td>") < page.index("<details>") < page.index("steady")

    suite = ElementTree.parse(tmp_path / "out.xml").find("testsuite")
    assert [suite.get(name) for name in ("tests", "failures", "errors")] == ["3", "1", "1"]
    assert "slower +10.0%" in suite.find("*/failure").get("message")


def test_markdown_fits_in_a_comment(project, cli, tmp_path):
    for nodes in (1, 2):
        project.night(*(case(model=f"model-{index}", nodes=nodes) for index in range(2000)))
    cli("compare", "--results", project.results, "--markdown", tmp_path / "out.md")
    text = (tmp_path / "out.md").read_text()
    assert len(text) < 65536
    assert "2000 regressed" in text


def test_no_results_is_never_green(cli, tmp_path):
    assert cli("compare", "--results", tmp_path / "missing")[0] == 2
    assert cli("compare", "--results", tmp_path)[0] != 0


@pytest.mark.parametrize(
    ("base", "head", "words"),
    [
        ({"FusedConv": 12, "Add": 1}, {"Conv": 12, "Relu": 12, "Add": 1}, "12 FusedConv became Conv + Relu"),
        ({"Gelu": 2}, {"Mul": 4, "Erf": 2}, "2 Gelu became 4 Mul + 2 Erf"),
        ({"Add": 1}, {"Add": 3}, "2 Add added"),
        ({"Add": 1}, {"Add": 1}, None),
    ],
)
def test_structural_differences_in_words(base, head, words):
    assert describe_counts(Counter(base), Counter(head)) == words
