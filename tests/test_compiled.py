import runpy
import sys
from types import ModuleType

import pytest

KERNELS = """
from skepi._compiled import compiled

@compiled
def double(x):
    return 2 * x

@compiled
def odd(x):
    return double(x) + 1
"""


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("share", [0, 0.5])
def test_a_damaged_cache_file_is_written_again(tmp_path, monkeypatch, suffix, share):
    monkeypatch.setattr("numba.config.CACHE_DIR", str(tmp_path))
    monkeypatch.setitem(sys.modules, "kernels", ModuleType("kernels"))
    (source := tmp_path / "kernels.py").write_text(KERNELS)

    def cache_hits():
        odd = runpy.run_path(source, run_name="kernels")["odd"]
        assert odd(3) == 7
        return odd.stats.cache_hits.total()

    assert cache_hits() == 0
    for file in tmp_path.rglob(f"*.{suffix}"):
        file.write_bytes(file.read_bytes()[: int(share * file.stat().st_size)])
    assert [cache_hits(), cache_hits()] == [0, 1]
