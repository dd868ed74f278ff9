"""Runs when Python starts under Wine, whose WMI crashes the `platform` module."""

import sys

sys.modules["_wmi"] = None
