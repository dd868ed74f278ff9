"""The labels of one axis. Pickles of a labelled `PackedMatrix` name this module, so it stays."""

from typing import Any, NamedTuple


class Axis(NamedTuple):
    """The name of a dimension and its `pandas.Index`. Either may be None."""

    name: Any
    labels: Any
