"""Scoring data sets, which are read and written piece by piece: `run --each`."""

from pbconv.base import extras

extras.require("pyarrow", package="pyarrow", extra="tables")
