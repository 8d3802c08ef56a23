import pytest


@pytest.fixture
def write(tmp_path, monkeypatch):
    """Makes an empty folder the project's, and writes files in it."""
    monkeypatch.chdir(tmp_path)

    def write(name, content):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())

    return write
