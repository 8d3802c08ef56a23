import version  # noqa: F401
