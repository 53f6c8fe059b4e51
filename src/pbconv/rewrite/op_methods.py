"""Each op as a method of the builder. `make op-methods` writes their types to op_methods.pyi."""

from functools import partial

from pbconv.schema import opdefs


class OpMethods:
    def __getattr__(self, op):
        if not opdefs.find(op):
            raise AttributeError(f"there is no op {op}")
        return partial(self.op, op)
