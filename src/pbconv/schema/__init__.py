"""Op signatures, and the normalizer that checks nodes against them."""
