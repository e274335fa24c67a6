"""Writes the files of the simulator that the settings choose, into the cache."""

from pathlib import Path

from gmtctr.simulation.articles import article_tables
from gmtctr.simulation.pages import page_tables
from gmtctr.simulation.positions import position_tables
from gmtctr.simulation.rules import rule_rows
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.shop import shop_tables
from gmtctr.simulation.videos import simulate
from gmtctr.storage import PUBLIC, cached, fingerprint

_TABLES = {
    "articles": article_tables,
    "pages": page_tables,
    "positions": position_tables,
    "shop": shop_tables,
}


def simulated_files(settings: SimulatorSettings, seed: int) -> Path:
    def write(folder: Path) -> None:
        if settings.rule:
            rule_rows(settings, seed).to_csv(folder / "log.csv", index=False)
        elif settings.world == "videos":
            simulate(settings, seed, folder)
        else:
            for name, rows in _TABLES[settings.world](settings, seed).items():
                rows.to_csv(folder / f"{name}.csv", index=False)

    return cached("simulated", fingerprint(settings.model_dump(), seed), write, __file__, PUBLIC)
