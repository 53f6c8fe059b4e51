"""A bar chart of pbconv's time over TensorFlow's."""

LEFT, UNIT, BAR, TOP = 190, 280, 14, 56
COLORS = ("#1f6fb2", "#8fbfe6")
ENGINES = ("NumPy, the default", "--engine onnxruntime")


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def box(x, y, width, height, color):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{height}" fill="{color}"/>'


def svg(ratios):
    """`ratios` has one for each engine, by (kind of model, batch size)."""
    pitch, longest = BAR * len(ENGINES) + 10, max(1.3, *map(max, ratios.values()))
    width, height = LEFT + UNIT * longest + 50, TOP + pitch * len(ratios) + 20
    parts = [
        box(0, 0, width, height, "white"),
        text(10, 20, "Warm time relative to TensorFlow (shorter is faster)"),
        box(LEFT + UNIT, TOP - 4, 1, pitch * len(ratios), "#999"),
        text(LEFT + UNIT, height - 8, "TensorFlow", "middle"),
    ]
    for place, (engine, color) in enumerate(zip(ENGINES, COLORS)):
        x = LEFT + 150 * place
        parts += [box(x, 32, 10, 10, color), text(x + 14, 41, engine)]
    for index, ((kind, batch), both) in enumerate(ratios.items()):
        top = TOP + pitch * index
        parts.append(text(LEFT - 8, top + BAR + 3, f"{kind}, batch {batch:,}", "end"))
        for place, (ratio, color) in enumerate(zip(both, COLORS)):
            parts += [
                box(LEFT, top + BAR * place, UNIT * ratio, BAR - 1, color),
                text(LEFT + UNIT * ratio + 4, top + BAR * place + 11, f"{ratio:.2f}"),
            ]
    size = f'width="{width:.0f}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
