from xml.etree import ElementTree

import pytest

from harness.analysis.memory.drawing import MOST_BOXES, draw_plan

SVG = "{http://www.w3.org/2000/svg}"


def boxes(rows):
    return ElementTree.fromstring(draw_plan(rows)).findall(f"{SVG}rect")


def test_time_runs_right_and_offsets_up():
    early, late = boxes([("a", 0, 128, 0, 1), ("b", 128, 64, 1, 2)])
    assert float(early.get("x")) < float(late.get("x"))
    assert float(late.get("y")) + float(late.get("height")) == pytest.approx(float(early.get("y")), abs=0.2)
    assert float(early.get("height")) == pytest.approx(2 * float(late.get("height")), abs=0.2)


def test_tensors_that_share_bytes_are_one_box_and_counted_once():
    rows = [("a", 0, 1024, 0, 1), ("relu", 0, 1024, 1, 2), ("later", 0, 64, 3, 3)]
    assert [box[0].text.split(":")[0] for box in boxes(rows)] == ["a, relu", "later"]
    assert "peak live 1.00 KiB" in draw_plan(rows)


def test_names_stay_text():
    (box,) = boxes([('</title><script>"&\x00', 0, 64, 0, 0)])
    assert box[0].text.startswith('</title><script>"&\ufffd')


def test_an_empty_plan_is_drawn():
    assert boxes([]) == []


def test_a_huge_plan_says_what_it_leaves_out():
    rows = [(str(step), 0, 64, step, step) for step in range(5000)]
    assert len(boxes(rows)) == MOST_BOXES
    assert "of 5,000 blocks" in draw_plan(rows)
