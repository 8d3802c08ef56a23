import dataclasses
import functools

VERSION = 1


def number(_):
    return VERSION


@functools.cache
def cached():
    return VERSION


@dataclasses.dataclass
class Box:
    size: int

    def number(self):
        return VERSION
