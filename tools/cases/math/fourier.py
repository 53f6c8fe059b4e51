from oracle import raw


def cases(draw):
    for rank, suffix in enumerate(("", "2D", "3D"), 1):
        real, complex_type = draw.one(("float32", "complex64"), ("float64", "complex128"))
        shape = draw.shape(0, 1, most=2) + draw.shape(rank, rank, most=9 - 2 * rank, empty=0)
        for op in (f"FFT{suffix}", f"IFFT{suffix}"):
            yield raw(op, draw.array(shape, complex_type))
        yield raw(op, draw.array(shape[-rank:][1:], complex_type))

        lengths = [draw.int(1, dim) for dim in shape[-rank:]]
        signal, spectrum = draw.array(shape, real), draw.array(shape, complex_type)
        yield raw(f"RFFT{suffix}", signal, lengths, Tcomplex=complex_type)
        longest = [*lengths[:-1], draw.int(1, 2 * shape[-1] - 1)]
        yield raw(f"IRFFT{suffix}", spectrum, longest, Treal=real)
        invalid = draw.one([*lengths[:-1], 2 * shape[-1]], [*lengths, 1], [*lengths[:-1], -1])
        yield raw(f"RFFT{suffix}", signal, invalid, Tcomplex=complex_type)
        yield raw(f"IRFFT{suffix}", spectrum, invalid, Treal=real)
        empty = [*shape[:-1], 0]
        yield raw(f"RFFT{suffix}", draw.array(empty), [*lengths[:-1], 0])
        yield raw(f"IRFFT{suffix}", draw.array(empty, "complex64"), [*lengths[:-1], 0])
