"""Compare the tuned plans of random networks with the plain path, or with TensorFlow."""

import argparse
import sys

import numpy as np
import wild_networks

from pbconv.formats.graphdef import encode_graph
from pbconv.graph import Graph
from pbconv.schema.normalize import normalize


def in_tensorflow(net):
    from oracle import tf, tf1

    wire = encode_graph(normalize(Graph(net.nodes, producer=2000)).graph).SerializeToString()
    config = tf1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf1.GraphDef.FromString(wire), name="")
    session = tf1.Session(graph=graph, config=config)

    def run(feeds, fetches):
        wanted = {name: f"{name}:0" if feeds else name for name in fetches}
        return session.run(wanted, {f"{name}:0": value for name, value in feeds.items()})

    return run


def is_beyond_tensorflow(seed):
    """Its ELU takes exp(x) - 1, which keeps few digits of a tiny x."""
    net = wild_networks.network(seed)
    has_elu = any(node.op in ("Elu", "Selu") for node in net.nodes.values())
    return has_elu and np.nanmedian(np.abs(net.feeds()["x"])) < 1e-4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first network")
    parser.add_argument("--tensorflow", action="store_true")
    args = parser.parse_args()
    failures = 0
    seeds = range(args.seed, args.seed + args.count)
    if args.tensorflow:
        seeds = [seed for seed in seeds if not is_beyond_tensorflow(seed)]
    for seed in seeds:
        try:
            wild_networks.check(seed, in_tensorflow if args.tensorflow else None)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{len(seeds) - failures:,} of {len(seeds):,} networks agree")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
