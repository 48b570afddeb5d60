import os

import pytest


@pytest.fixture(autouse=True)
def _disable_fsync(monkeypatch):
    """fsync protects against power loss, which no test causes, and would dominate the run time."""
    monkeypatch.setattr(os, "fsync", lambda descriptor: None)
