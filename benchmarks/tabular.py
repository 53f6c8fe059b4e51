"""The columns of the tabular model, and generated rows of them."""

import numpy as np

NUMBERS = ("age", "hours", "gain", "loss")
CATEGORIES = {"work": 9, "school": 16, "job": 15, "country": 42}
HASHED = ("city", "employer")
TEXT = "title"
WORDS = [f"word{index}" for index in range(500)]


def vocabulary(column):
    return [f"{column}-{index}" for index in range(CATEGORIES[column])]


def columns(rng, rows):
    found = {name: rng.normal(size=(rows, 1)).astype(np.float32) for name in NUMBERS}
    texts = {name: rng.choice(vocabulary(name), rows) for name in CATEGORIES}
    for name in HASHED:
        texts[name] = [f"{name} {number}" for number in rng.integers(5000, size=rows)]
    titles = (rng.choice(WORDS, count) for count in rng.integers(3, 12, rows))
    texts[TEXT] = [" ".join(words).capitalize() + "!" for words in titles]
    for name, values in texts.items():
        found[name] = np.array([[value.encode()] for value in values], object)
    return found


def examples(rng, rows, example_type):
    """The same rows as serialized Examples."""
    table, made = columns(rng, rows), [example_type() for _ in range(rows)]
    for name, values in table.items():
        for example, value in zip(made, values):
            feature = example.features.feature[name]
            (feature.float_list if name in NUMBERS else feature.bytes_list).value.extend(value)
    return np.array([example.SerializeToString() for example in made], object)
