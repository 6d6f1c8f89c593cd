import inspect
import re
import subprocess
import sys
from pathlib import Path

import pytest

import gzstore

ROOT = Path(__file__).resolve().parents[2]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_of_the_manual_runs(page):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    subprocess.run([sys.executable, "-c", "\n".join(blocks)], check=True)


def test_the_stubs_match_the_module():
    subprocess.run([sys.executable, "-m", "mypy.stubtest", "gzstore._native"], check=True)


def test_all_that_is_public_has_a_docstring():
    for item in (getattr(gzstore, name) for name in gzstore.__all__):
        members = [member for name, member in inspect.getmembers(item) if not name.startswith("_")]
        own = members if inspect.isclass(item) and not issubclass(item, Exception) else []
        assert all(inspect.getdoc(it) for it in [item, *own]), item
