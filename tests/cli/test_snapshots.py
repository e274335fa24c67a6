import numpy as np
import pandas as pd

import gmtctr
from tests.logs import random_labels


def test_a_snapshot_helps_only_the_rows_after_it(tmp_path):
    """Each row has a snapshot of its item that holds its label, a second early or just too late."""
    rows = random_labels(2000).drop(columns="outcome")
    rows.to_csv(tmp_path / "log.csv", index=False)
    areas = []
    for early in (1, 0):
        items = {
            "item": rows.item,
            "as_of": rows.time - early,
            "mood": rows.click.map("m{}".format),
        }
        pd.DataFrame(items).to_csv(tmp_path / "items.csv", index=False)
        config, run = tmp_path / f"{early}.yaml", tmp_path / f"run{early}"
        table = {"path": tmp_path / "items.csv", "features": ["mood"]}
        given = {"path": tmp_path / "log.csv", "items": table}
        notes = gmtctr.init(**given, out=tmp_path / f"audited{early}.yaml")
        assert any("Left out item column 'mood'" in note for note in notes) == bool(early)
        gmtctr.init(**given, known=["mood"], out=config)
        trainer = {"max_epochs": 2, "batch_size": 128}
        areas.append(gmtctr.train(data=config, trainer=trainer, out=run)["test"]["auc"])
        stored = pd.read_parquet(run / "predictions.parquet").score
        np.testing.assert_allclose(gmtctr.predict(run, rows[-200:]).score, stored, atol=1e-5)
    assert areas[0] > 0.9
    assert abs(areas[1] - 0.5) < 0.125  # three standard errors
