"""Cases, and the digests of what they gave when they were released."""

import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from tilewise._check.inputs import FLOATS, Dtype

Results: TypeAlias = Any  # an array, or a list of them
Case = Callable[[Dtype], Results]


def digest(results: Results) -> str:
    hasher = hashlib.sha256()
    for result in map(np.array, results if isinstance(results, list) else [results]):
        if result.dtype in FLOATS:
            with np.errstate(invalid="ignore"):  # NaN payloads are not promised
                result.view(f"i{result.itemsize}")[result != result] = -1
        hasher.update(f"{result.dtype}{result.shape}".encode() + result.tobytes())
    return hasher.hexdigest()[:16]


class Pinned(NamedTuple):
    path: Path  # of the digests, by case and then by dtype
    cases: Mapping[str, Case]
    dtypes: Sequence[Dtype] = FLOATS

    def stored(self) -> dict[str, dict[str, str]]:
        return dict(json.loads(self.path.read_bytes()))

    def computed(self, case: str) -> dict[str, str]:
        return {dtype.name: digest(self.cases[case](dtype)) for dtype in self.dtypes}
