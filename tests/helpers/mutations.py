"""Awkward values, and ways to put them anywhere in a JSON document."""

import json

NUMBERS = [0, -1, 1, 0.5, 40, 1e-300, 5e-324, 1e-30, 1e-9, 1e6, 1e12, 1e15, 1e30, 1e300, 10**25]
NAMES = ["", " ", "mu", "a[0]", "$x_{$", "[/red]", "a/b~c", "\u00b5\n", "\0", "n" * 3000]


def slots(node):
    """Yield (container, key) for every value in a document."""
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from slots(node[key])


def replace_value(document, rng):
    """Put a value of any type, or one from elsewhere in the document, in any place."""
    (node, key), (other, other_key) = rng.choices(list(slots(document)), k=2)
    values = [None, True, [], {}, [[]], [{}], rng.choice(NAMES), rng.choice(NUMBERS), 10**400]
    node[key] = json.loads(json.dumps(rng.choice([*values, *[other[other_key]] * 4])))


def drop_value(document, rng):
    node, key = rng.choice(list(slots(document)))
    del node[key]
