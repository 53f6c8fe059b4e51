"""Holding what the symbolic analysis claims to real runs."""

import numpy as np

import pbconv
from pbconv.analysis.dimensions import Dimensions
from pbconv.api.inspect import survey_of
from pbconv.base import dtypes
from pbconv.infer.symbolic.dims import infer_dims
from pbconv.infer.symbolic.expressions import atom_of, substituted, symbols_of
from pbconv.kernel.facts import Fact


class Subject:
    def __init__(self, source, shapes, fetches):
        """`shapes` gives each input's dtype and its shape, with None for a dynamic dimension."""
        survey, _ = survey_of(source, None, None, None, None)
        self.model = pbconv.load(source, optimize=False)
        self.fetches = fetches
        given = {name: Fact(*pair) for name, pair in shapes.items()}
        refs = [survey.ref(name, is_output=True) for name in fetches]
        self.analysis = found = Dimensions(survey, list(shapes), refs, given)
        self.dims = infer_dims(found.function, found.functions, found.args)

    def run(self, feeds):
        """None if the graph does not take these."""
        try:
            results = self.model.run(feeds, self.fetches)
        except pbconv.PbconvError:
            return None
        return [results.get(name) for name in self.fetches]

    def check_shapes(self, feeds, results):
        """Equal expressions are equal sizes, and each comes to the size that the run has."""
        pairs = list(zip(self.dims.input_shapes, (feeds[x].shape for x in self.analysis.names)))
        for ref, result in zip(self.analysis.function.results, results):
            traced = self.dims.traced(ref)
            if result is None or (traced and traced.fact.dtype is dtypes.RESOURCE):
                continue
            pairs.append((self.dims.shape(ref), result.shape))
            if result.dtype.kind in "ib":
                pairs.append((self.dims.values(ref), result.ravel().tolist()))
        sizes = [
            x for said, real in pairs if said is not None for x in zip(said, real, strict=True)
        ]
        known = {atom_of(said): real for said, real in sizes}
        for said, real in sizes:
            if symbols_of(said) <= known.keys():
                assert substituted(said, known.get) == real, (said, real, pairs)
            assert all(s.least <= known[s] <= s.most for s in symbols_of(said) & known.keys())

    def check_items(self, found, feeds, results, may_refuse=False):
        """Where `found` is a proof, each item alone gets its part of the results."""
        axes = dict(zip(self.analysis.names, found.inputs))
        count = next(feeds[name].shape[axis] for name, axis in axes.items() if axis is not None)
        for item in range(count):
            alone = self.run({name: _part(x, axes[name], item) for name, x in feeds.items()})
            assert alone is not None or may_refuse
            for own, whole, axis in zip(alone or (), results, found.outputs):
                if whole is None:
                    continue
                assert axis is None or whole.shape[axis] == count
                expected = _part(whole, axis, item)
                assert own.shape == expected.shape
                if own.dtype.kind in "biuO":
                    np.testing.assert_array_equal(own, expected)
                else:
                    tolerance = 0.05 if own.itemsize < 4 else 1e-3
                    own, expected = own.astype(complex), expected.astype(complex)
                    np.testing.assert_allclose(own, expected, tolerance, tolerance)


def _part(x, axis, item):
    return x if axis is None else x.take([item], axis)
