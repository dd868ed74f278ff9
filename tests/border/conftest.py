import json

import pytest


@pytest.fixture
def mmcv_values(reference_data):
    return json.loads((reference_data / "mmcv_border_align.json").read_text())
