import json

import harness
from harness.store.artifacts import Artifacts
from tests import projects
from tests.verdicts.nights import Project

ZOO = """
[variants]
ours = ["our_passes:tidy"]
[models.conv]
source = { path = "conv.onnx" }
points = [{ batch = 1 }]
variants = ["ours"]
"""
# Negating twice changes no output, so only the verdicts can object.
PASS = """
import onnx_ir as ir

def tidy(model):
    model.graph.name = "tidied"
    last = model.graph[-1]
    for index in range({negations}):
        output = ir.Value(name=f"negated{{index}}")
        model.graph.insert_before(last, ir.node("Neg", [last.inputs[0]], outputs=[output]))
        last.replace_input_with(0, output)
    return model
"""


def test_one_commit_of_eight_spoils_a_pass(tmp_path, cli):
    project = Project(tmp_path / "project")
    folder, results = projects.make_project(project.folder, ZOO), ("--results", project.results)
    (folder / ".gitignore").write_text("results\n__pycache__\n*.onnx\n")

    def night():
        assert projects.cli(folder, "run", "job.toml").returncode == 0
        return cli("compare", *results)[:2]

    commits = []
    for index in range(8):
        (folder / "our_passes.py").write_text(PASS.format(negations=100 * (index >= 5)) + f"# {index}\n")
        commits.append(project.commit(f"Change {index}"))
        if index == 0:
            status, text = night()
            assert (status, "is the baseline" in text) == (0, True)

    status, text = night()
    assert status == 1
    for part in ("slower", "a pass changed: our_passes:tidy", "100 Neg added", "operator Neg"):
        assert part in text

    baseline = harness.results(project.results).filter(commit=commits[0], variant="ours")["artifact"].item()
    project.commit("The next day")
    assert projects.cli(folder, "run", "job.toml").returncode == 0
    Artifacts(project.results).manifest_path(baseline).unlink()
    status, text, news = cli("compare", *results)
    assert (status, "slower" in text, f"rebuilding it at {commits[0][:10]}" in news) == (1, True, True)

    (folder / "our_passes.py").write_text("work in progress")
    status, text, news = cli("bisect", commits[0], "HEAD", *results, "--json")
    assert (status, json.loads(text)["first_bad"]) == (0, commits[5])
    assert "not timed" in news
    assert (folder / "our_passes.py").read_text() == "work in progress"
    assert len(project.git("worktree", "list").splitlines()) == 1

    assert cli("accept", "--reason", "We like negations.", *results)[0] == 0
    assert "We like negations." in (folder / "modelzoo.accepted.toml").read_text()
    assert cli("compare", *results)[0] == 0
