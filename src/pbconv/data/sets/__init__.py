"""Data sets, read and written piece by piece: what `run --each` is made of.

A file is cut into Parts, a Part is read as Chunks of rows, a Chunk becomes feeds, and the outputs
for it are a Block, which a writer takes. Parts and Blocks can be sent between processes.
"""

from pbconv.base import extras

extras.require("pyarrow", package="pyarrow", extra="tables")
