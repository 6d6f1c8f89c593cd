import pytest

import gzstore


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def store(in_scratch_folder):
    with gzstore.open("store") as store:
        yield store
