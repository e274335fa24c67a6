"""The fuzzer's targets pass on its seeds, and on each input that it has found a fault with."""

import runpy
from pathlib import Path

import pytest

FUZZ = runpy.run_path(str(Path(__file__).parents[1] / "scripts" / "fuzz.py"))
FINDS = {
    "times": ["%y%\u0680\n24030100"],
    "durations": ["9" * 400 + "s"],
    "overrides": ["seed=range(5,3)", "data.context=[\r\r'a,'b c']", f"data.x=[{'a' * 2**18}]"],
}


@pytest.mark.parametrize("name", FUZZ["SEEDS"])
def test_seeds_and_finds(name):
    with FUZZ["open_target"](name) as target:
        for text in FUZZ["SEEDS"][name] + FINDS.get(name, []):
            target(text)
