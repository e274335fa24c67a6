import tomllib
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_wheel_has_every_package():
    """An editable install finds a package that pyproject.toml leaves out, and a wheel does not."""
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {".".join(file.parent.relative_to(ROOT).parts) for file in ROOT.glob("gmtctr/**/*.py")}
    assert found | {"gmtctr.conf", "gmtctr.graphs"} == set(listed)
