from oracle import raw

NAMES = "Relu Relu6 Elu Selu Softplus Softsign Tanh Sigmoid Sqrt Rsqrt Reciprocal LeakyRelu"


def cases(draw):
    for name in NAMES.split():
        op, shape = f"{name}Grad", draw.shape()
        dtype = draw.dtype(op, among=("float32", "float64", "int32", "complex64"))
        attrs = {"alpha": draw.one(0.2, 1.5)} if name == "LeakyRelu" else {}
        yield raw(op, draw.array(shape, dtype), draw.array(shape, dtype, -2, 8), **attrs)
    yield raw("ReluGrad", draw.array([2]), draw.array([3]))
