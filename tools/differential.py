"""Compare pbconv with TensorFlow on fresh random cases from tools/cases."""

import argparse
import sys

import oracle
import recordings


def describe(recording):
    graph = recordings.GraphDef.FromString(recording.graph)
    attrs = {name: str(value).split() for name, value in graph.node[-1].attr.items()}
    feeds = [
        repr(value) if value.size < 20 else f"{value.dtype}{list(value.shape)}"
        for value in recording.feeds.values()
    ]
    return f"inputs {feeds}, attrs { {name: ' '.join(words) for name, words in attrs.items()} }"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("families", nargs="*", default=oracle.family_names())
    parser.add_argument("--seed", type=int, default=1000, help="of the first round")
    parser.add_argument("--rounds", type=int, default=10)
    args = parser.parse_args()
    failures = 0
    for family in args.families:
        count = 0
        for recording in oracle.recordings_of(family, range(args.seed, args.seed + args.rounds)):
            count += 1
            try:
                recordings.verify(recording)
            except AssertionError as error:
                failures += 1
                print(f"{' '.join(str(error).split())[:400]}\n    {describe(recording)[:700]}")
        print(f"{family}: {count} cases")
    print(f"{failures} differ")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
