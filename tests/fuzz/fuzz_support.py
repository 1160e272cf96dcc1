"""What the fuzzers share. Each takes a `random` that Hypothesis controls, so a finding shrinks."""

import json
import os

from hypothesis import given, seed, settings
from hypothesis import strategies as st

# tools/fuzz sets both.
SEED = int(os.environ.get("FUZZ_SEED", 0))
SCALE = int(os.environ.get("FUZZ_SCALE", 1))

INTEGERS = [0, 1, -1, 2, 3, 4, 8, 16, 255, 256, -129, 2**15, 2**31 - 1, 2**31, 2**32 + 1, 2**62]
INTEGERS += [2**63 - 1, 2**63, -(2**63), 2**64, 10**400]
FLOATS = [0.0, -0.0, 0.5, 1.0, -1.0, 1e-45, 5e-324, 1e30, 1e308, float("inf"), float("-inf"), float("nan")]
TEXTS = ["", " ", "a", "\0", "\n", "\ud800", "\x1b[31m", "`", "²", "\u0663", "%s{0}", "9" * 5000, "x" * 5000]


def fuzz(examples):
    """The count is the quick form's."""

    def decorate(test):
        drawing = given(random=st.randoms(use_true_random=False))(test)
        return seed(SEED)(settings(max_examples=examples * SCALE)(drawing))

    return decorate


def _places(node):
    for key in node if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from _places(node[key])


def damaged_json(random, document, words=()):
    """The text of a copy, with a few values replaced, dropped, doubled, wrapped or moved."""
    document = json.loads(json.dumps(document))
    for _ in range(random.randint(1, 3)):
        if not (places := list(_places(document))):
            break
        (node, key), (other, other_key) = random.choice(places), random.choice(places)
        alike = {int: INTEGERS, float: FLOATS, str: [*TEXTS, *words]}.get(type(node[key]), [[], {}])
        match random.randrange(7):
            case 0 | 1 | 2:
                node[key] = json.loads(json.dumps(random.choice(alike)))
            case 3:
                node[key] = random.choice([None, True, [], {}, *INTEGERS, *FLOATS, *TEXTS])
            case 4:
                del node[key]
            case 5:
                node[key] = json.loads(json.dumps(other[other_key]))
            case 6 if isinstance(node, list):
                node += json.loads(json.dumps([node[key]] * random.choice([1, 70])))
            case 6:
                node[key] = random.choice([[node[key]], {"tuple": [node[key]]}])
    text = json.dumps(document, indent=random.choice([None, 1]))
    return text[: random.randint(0, len(text))] if random.randrange(20) == 19 else text
