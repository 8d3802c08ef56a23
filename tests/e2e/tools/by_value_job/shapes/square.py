import shapes.sides


def number():
    return shapes.sides.version.VERSION
