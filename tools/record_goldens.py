"""Record TensorFlow's results for tools/cases into testdata/goldens: [FAMILY...]."""

import sys

import oracle
import recordings

ROUNDS = 3

for family in sys.argv[1:] or oracle.family_names():
    rounds = getattr(oracle.family_module(family), "ROUNDS", ROUNDS)
    recorded = list(oracle.recordings_of(family, range(rounds)))
    recordings.save(family, recorded)
    refused = sum(item.results is None for item in recorded)
    print(f"{family}: {len(recorded)} cases, {refused} of them refused by TensorFlow")
