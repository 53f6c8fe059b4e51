"""Op signatures, and the normalizer that holds nodes to them."""
