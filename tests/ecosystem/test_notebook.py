"""What a notebook shows."""

import json
from xml.etree import ElementTree

import numpy as np

import kernelpick as kp

TEXT = "<script>alert(1)</script> &amp; $x$ \\(y\\) \"'"


def table(shown):
    """The caption and the rows. All text must be where MathJax does not look, and no colour be fixed."""
    root = ElementTree.fromstring(shown._repr_html_().encode())
    assert {each.tag for each in root.iter()} <= {
        "table",
        "caption",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
        "code",
    }
    assert "".join(root.itertext()) == "".join(each.text or "" for each in root.iter("code"))
    rules = {rule for each in root.iter() for rule in each.get("style", "").split(";")}
    assert {rule for rule in rules if rule.startswith(("color", "back"))} == {
        "color:inherit",
        "background:none",
    }
    return root.findtext("caption/code"), [[cell[0].text for cell in row] for row in root.iter("tr")]


def test_a_cpu():
    rows = dict(table(kp.cpu())[1])
    assert rows["Architecture"] == kp.cpu().arch
    assert set(rows["Features"].split()) == (kp.cpu().features or {"none"})


def test_a_dumps_text_stays_text():
    snapshot = json.loads(kp.hal.parse("Features : fp asimd").to_json())
    snapshot |= {"name": TEXT, "vendor": TEXT, "unusable": {"sve": TEXT}}
    rows = dict(table(kp.hal.parse(json.dumps(snapshot)))[1])
    assert (rows["Name"], rows["Vendor"], rows["Not usable"]) == (TEXT, TEXT, f"sve ({TEXT})")


def test_an_explanation_has_what_its_text_has(define):
    class Raw:
        def __repr__(self):
            return TEXT + "\x00\u202e\udc80"

    op = define(lambda x: kp.Spec((), x.dtype, tag=TEXT, raw=Raw()), facts=["tag", "raw"])
    op.register(name="first", prefer=f"tag == {TEXT!r}")(np.sum)
    op.register(name="second", priority=1)(np.sum)
    op.register(name="never", when="tag < '</code>$'")(np.sum)
    explanation = op.explain(np.ones(2))
    caption, (columns, *rows) = table(explanation)
    assert caption == f"{op.name}(tag={TEXT!r}, raw={TEXT}\\x00\\u202e\\udc80) -> first"
    assert columns == ["kernel", "verdict", "reason"]
    assert [verdict for _, verdict, _ in rows] == ["chosen", "eligible", "no"]
    assert [(name, reason) for name, _, reason in rows] == [
        (c.name, c.reason) for c in explanation.candidates
    ]
    assert "</code>$" in rows[2][2]


def test_an_op_with_no_kernel(define):
    op = define(lambda x: kp.Spec((), x.dtype))
    assert table(op.explain(np.ones(2))) == (f"{op.name}() -> no kernel", [["kernel", "verdict", "reason"]])
