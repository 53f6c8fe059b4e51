"""A bar chart of pbconv's time over TensorFlow's."""

LEFT, UNIT, BAR, TOP = 130, 300, 14, 56
COLORS = ("#1f6fb2", "#8fbfe6")


def text(x, y, words, anchor="start"):
    return f'<text x="{x:.0f}" y="{y:.0f}" text-anchor="{anchor}">{words}</text>'


def box(x, y, width, height, color):
    return f'<rect x="{x}" y="{y}" width="{width:.0f}" height="{height}" fill="{color}"/>'


def svg(ratios):
    """`ratios` are by (model, batch size)."""
    models, batches = (list(dict.fromkeys(keys)) for keys in zip(*ratios))
    pitch = BAR * len(batches) + 10
    width, height = LEFT + UNIT * max(*ratios.values(), 1.3) + 50, TOP + pitch * len(models) + 20
    parts = [
        box(0, 0, width, height, "white"),
        text(10, 20, "Warm time relative to TensorFlow (shorter is faster)"),
        box(LEFT + UNIT, TOP - 4, 1, pitch * len(models), "#999"),
        text(LEFT + UNIT, height - 8, "TensorFlow", "middle"),
    ]
    for place, (batch, color) in enumerate(zip(batches, COLORS)):
        parts += [
            box(LEFT + 80 * place, 32, 10, 10, color),
            text(LEFT + 80 * place + 14, 41, f"batch {batch}"),
        ]
        for index, model in enumerate(models):
            y, ratio = TOP + pitch * index + BAR * place, ratios[model, batch]
            parts += [
                box(LEFT, y, UNIT * ratio, BAR - 1, color),
                text(LEFT + UNIT * ratio + 4, y + 11, f"{ratio:.2f}"),
            ]
    for index, model in enumerate(models):
        parts.append(text(LEFT - 8, TOP + pitch * index + BAR + 3, model, "end"))
    size = f'width="{width:.0f}" height="{height}" font-family="sans-serif" font-size="12"'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size}>', *parts, "</svg>\n"])
