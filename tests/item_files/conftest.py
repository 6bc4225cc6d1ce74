import pytest

from evalplane.errors import InvalidInput
from evalplane.item_files import Columns, read_items


@pytest.fixture
def notes():
    return []


@pytest.fixture
def read(tmp_path, notes):
    """Save a file and return its items. Other keywords name columns."""

    def read(name, content, *, format=None, encoding=None, **named):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        options = {"format": format, "encoding": encoding, "on_note": notes.append}
        return list(read_items(path, Columns(**named), **options))

    return read


@pytest.fixture
def refusal(read):
    """As `read`, but return the one line with which the file is refused."""

    def refusal(name, content, **options):
        with pytest.raises(InvalidInput) as refused:
            read(name, content, **options)
        assert str(refused.value).isprintable()
        return str(refused.value)

    return refusal
