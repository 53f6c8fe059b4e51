import numpy as np
from cases._operands import broadcastable, edges
from oracle import raw

BESSELS = ("I0", "I1", "I0e", "I1e", "J0", "J1", "K0", "K1", "K0e", "K1e", "Y0", "Y1")
UNARY = ("Lgamma", "Digamma", "Dawsn", "Expint", "Spence", "FresnelSin", "FresnelCos")


def cases(draw):
    for op in (*UNARY, *[f"Bessel{kind}" for kind in BESSELS]):
        yield raw(op, draw.array([draw.int(3, 6)], draw.dtype(op), -3, 9))
        # At zero, TensorFlow's Y1 is NaN or infinite, depending on the place in the tensor.
        yield raw(op, edges(draw.one("float32", "float64"))[2 if op == "BesselY1" else 0 :])
    dtype = draw.one("float32", "float64")
    for op in ("Ndtri", "Erfinv"):
        yield raw(op, draw.array(draw.shape(0, 2), dtype, -1, 1))
        yield raw(op, edges(dtype))
    finite = edges(dtype)[:-3]
    for op in ("Igamma", "Igammac", "Zeta"):
        yield raw(op, *[draw.array(shape, dtype, 1.2, 6) for shape in broadcastable(draw)])
        yield raw(op, finite[:, None], finite)
    orders, places = broadcastable(draw)
    orders = draw.array(orders, "int32", 0, 4).astype(dtype)
    yield raw("Polygamma", orders, draw.array(places, dtype, 0.5, 6))
    yield raw("Polygamma", finite[:, None], finite)

    shape = draw.shape(0, 2)
    a, b, x = (draw.array(draw.one(shape, []), dtype, 0, high) for high in (5, 5, 1))
    yield raw("Betainc", a, b, x)
    few = np.array([-1, 0, 0.5, 1, 2], dtype)
    yield raw("Betainc", *np.meshgrid(few, few, few))
    yield raw("Betainc", [1.0, 2.0], [1.0], 0.5)
