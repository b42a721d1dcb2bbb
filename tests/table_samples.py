"""Short ways to load a table from text, for the tests of reading and preparing."""

import polars as pl
import pytest

from veilrank.config.table_options import TableOptions
from veilrank.errors import InputError
from veilrank.tables.load import load_features, load_labels


class Reader:
    """Loads text, bytes, a path or a frame."""

    def __init__(self, folder):
        self.folder = folder

    def source(self, content):
        if not isinstance(content, str | bytes):
            return content
        path = self.folder / "table.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    def features(self, content, exact=False, like=None, **options):
        """`like` is a table that a model was trained on."""
        replay = {"kinds": like.kinds, "trained": like.profile} if like else {}
        return load_features(self.source(content), TableOptions.parse(options), exact, **replay)

    def labels(self, content, exact=False, **options):
        return load_labels(self.source(content), TableOptions.parse(options), exact)

    def column(self, *cells, separator=",", **options):
        return self.features(one_column(*cells, separator=separator), **options)

    def values(self, *cells, **options):
        return self.column(*cells, **options).frame.to_series().to_list()


def one_column(*cells, separator=","):
    frame = pl.DataFrame({"id": [f"p{n}" for n in range(len(cells))], "x": cells})
    return frame.write_csv(separator=separator)


def texts(packed):
    return [text.decode() for text in packed]


def content_of(table):
    return texts(table.ids.written), list(table.kinds.values()), table.frame.rows()


def refused(pattern):
    return pytest.raises(InputError, match=pattern)
