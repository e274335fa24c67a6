import shutil

import pytest

from gmtctr.errors import InputError
from gmtctr.simulation.files import simulated_files
from gmtctr.simulation.settings import SimulatorSettings


@pytest.mark.parametrize("world", ["pages", "positions", "shop"])
def test_the_seed_fixes_every_file(world):
    def contents(seed):
        folder = simulated_files(SimulatorSettings(world=world, rows=60, page=3), seed)
        found = {path.name: path.read_bytes() for path in folder.iterdir()}
        shutil.rmtree(folder)
        return found

    assert contents(0) == contents(0) != contents(1)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"world": "shop", "rule": 1}, "world cannot be shop"),
        ({"world": "positions"}, "between 2 and products"),
        ({"world": "pages", "page": 6}, "below 1 / page"),
        ({"world": "shop", "products": 5}, "raise products"),
    ],
)
def test_impossible_settings_are_refused(settings, message):
    with pytest.raises(InputError, match=message):
        SimulatorSettings.parse(settings)
