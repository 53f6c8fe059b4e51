from cases._operands import broadcastable
from oracle import COMPLEX, FLOATS, INDICES, raw

TYPES = FLOATS + INDICES + COMPLEX
EQUATIONS = """BTNH,BSNH->BNTS BNTS,BSNH->BTNH abc,cde->abde abcd,cde->abe ...ij,...jk->...ik
    i...j,j...->...i ab,ab-> a,b->ba ,->  ,a->a aab,bc->ac ab,cd->a ii->i ii-> i->ii iji->jii
    ...ab->b... abc->cab ab,b->aa a...,...->a..."""
INVALID = "ab,bc ab,bc->ad abc,bc->a ab->a a...,b...->ab ab,ba,a->a ......,ab->ab"


def factors(draw, batches, types, flips):
    rows, inner, columns = draw.shape(3, 3)
    inners = [inner, inner + draw.bool(0.1)]
    dims = [[rows, inners[0]], [inners[1], columns]]
    return [
        draw.array(batch + (pair[::-1] if flip else pair), dtype)
        for batch, pair, dtype, flip in zip(batches, dims, types, flips)
    ]


def einsum_operands(draw, equation):
    sizes = {label: draw.shape(1, 1, most=3, empty=0.03) for label in dict.fromkeys(equation)}
    terms = equation.replace("...", ".").partition("->")[0].split(",")
    dtype = draw.one(*TYPES)
    return [
        draw.array([dim for c in term for dim in (batch if c == "." else sizes[c])], dtype)
        for term, batch in zip(terms, broadcastable(draw, most_rank=2))
    ]


def cases(draw):
    for _ in range(3):
        a, b = flips = draw.bool(), draw.bool()
        types = [draw.one(*TYPES)] * 2
        yield raw("MatMul", *factors(draw, ([], []), types, flips), transpose_a=a, transpose_b=b)
        batches = [draw.shape(0, 2)] * 2
        yield raw("BatchMatMul", *factors(draw, batches, types, flips), adj_x=a, adj_y=b)
        x, y = factors(draw, broadcastable(draw), types, flips)
        yield raw("BatchMatMulV2", x, y, adj_x=a, adj_y=b)
        yield raw("BatchMatMulV3", x, y, adj_x=a, adj_y=b, Tout=types[0])
    x, y = (draw.array([2, 3, 3], draw.one("int8", "uint8"), -100, 100) for _ in range(2))
    yield raw("BatchMatMulV3", x, y, Tout="int32")
    types = [draw.one("float32", "bfloat16") for _ in range(2)]
    x, y = factors(draw, ([], []), types, flips)
    yield raw("SparseMatMul", x, y, transpose_a=a, transpose_b=b, a_is_sparse=draw.bool())
    yield raw("MatMul", draw.array([2]), draw.array([2, 2]))
    yield raw("BatchMatMul", draw.array([1, 2, 2]), draw.array([3, 2, 2]))
    yield raw("BatchMatMulV2", draw.array([2, 2, 2]), draw.array(draw.one([3, 2, 2], [2])))

    for equation in EQUATIONS.split():
        yield raw("Einsum", einsum_operands(draw, equation), equation=equation)
    for equation in INVALID.split():
        yield raw("Einsum", [draw.array([2, 2]), draw.array([2, 2])], equation=equation)
    yield raw("Einsum", [draw.array([2, 1]), draw.array([3, 2])], equation="ab,bc->ac")

    shape, dtype = [*draw.shape(0, 2), 3], draw.dtype("Cross")
    yield raw("Cross", draw.array(shape, dtype), draw.array(shape, dtype))
    yield raw("Cross", draw.array([2]), draw.array([2]))
