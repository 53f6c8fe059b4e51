"""Layers in another layout, with as few Transposes between them as can be."""
