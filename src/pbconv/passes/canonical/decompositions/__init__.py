"""Ops said in simpler ops, for every back end. `pbconv.passes.canonical.decomposing` finds them."""
