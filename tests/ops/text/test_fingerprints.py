import random

from pbconv.ops.text.fingerprints import fingerprints


def test_strings_hash_alike_together_and_alone():
    """The recorded cases compare single strings with TensorFlow's values."""
    chance = random.Random(0)
    texts = [chance.randbytes(length) for length in [*range(200)] * 2 + [0, 1, 3, 4, 7] * 20]
    chance.shuffle(texts)
    assert fingerprints(texts).tolist() == [int(fingerprints([text])[0]) for text in texts]
