"""Hold the tuned plans of random networks to the plain path, or to TensorFlow."""

import argparse
import sys

import wild_networks


def in_tensorflow(net):
    from oracle import tf, tf1

    config = tf1.ConfigProto(intra_op_parallelism_threads=1, inter_op_parallelism_threads=1)
    config.graph_options.rewrite_options.disable_meta_optimizer = True
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(tf1.GraphDef.FromString(net.wire()), name="")
    session = tf1.Session(graph=graph, config=config)

    def run(feeds, fetches):
        wanted = {name: f"{name}:0" if feeds else name for name in fetches}
        return session.run(wanted, {f"{name}:0": value for name, value in feeds.items()})

    return run


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("count", type=int)
    parser.add_argument("--seed", type=int, default=0, help="of the first network")
    parser.add_argument("--tensorflow", action="store_true")
    args = parser.parse_args()
    failures = 0
    for seed in range(args.seed, args.seed + args.count):
        try:
            wild_networks.check(seed, in_tensorflow if args.tensorflow else None)
        except Exception as error:
            failures += 1
            print(f"seed {seed}: {type(error).__name__}: {error}", flush=True)
    print(f"{args.count - failures:,} of {args.count:,} networks agree")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
