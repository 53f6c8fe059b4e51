"""Where TensorFlow has dropped a retired op's kernel, the op that replaced it gives the results."""

from oracle import raw, tf

ROUNDS = 1


def cases(draw):
    signal = draw.array([2, 3, 2, 4], "complex64")
    for name in ("FFT", "FFT2D", "FFT3D", "IFFT", "IFFT2D", "IFFT3D"):
        yield raw(f"Batch{name}", signal).computed_by(getattr(tf.signal, name.lower()))
    matrices = draw.array([2, 3, 3], low=-1, high=1)
    yield raw("BatchMatrixBandPart", matrices, *draw.array([2], "int64", -1, 1))
    yield raw("BatchMatrixDiag", matrices)
    yield raw("BatchMatrixDiagPart", matrices)
    yield raw("BatchMatrixSetDiag", matrices, draw.array([2, 3]))
    x, filters = draw.array([1, 3, 4, 3, 2]), draw.array([2, 2, 1, 2, 3])
    window = {"strides": [1, 1, 2, 1, 1], "padding": "SAME"}
    for op in ("Conv3DBackpropInput", "Conv3DBackpropFilter"):
        yield raw(op, x, filters, draw.array([1, 3, 2, 3, 3]), **window)
