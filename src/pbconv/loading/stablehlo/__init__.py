"""Translating the StableHLO of XlaCallModule nodes into functions of standard TensorFlow ops."""
