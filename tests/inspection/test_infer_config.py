import numpy as np
import pandas as pd
import pytest

import gmtctr
from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.videos import simulate
from tests.data.samples import ten_rows, write
from tests.logs import planted, planted_items


@pytest.fixture
def init(tmp_path):
    """Writes `files`, describes them, and returns the settings as training reads them back."""

    def run(log, files=None, out="my.yaml", **given):
        for name, content in {"log.csv": log, **(files or {})}.items():
            if content is not None:
                write(tmp_path / name, content)
        gmtctr.init(out=tmp_path / out, **{"path": "log.csv", "root": str(tmp_path), **given})
        return compose_job({"data": str(tmp_path / out)}).data

    return run


def test_a_warehouse_export(init, tmp_path):
    rows = planted()
    shown = pd.to_datetime(rows.time, unit="s")
    export = {
        "Request ID": [f"r{k}" for k in rows.index],
        "Customer ID": rows.user.replace("u1", "guest"),
        "productId": rows.item,
        "Day": shown.dt.date,
        "Shown At": shown,
        "Clicked At": (shown + pd.Timedelta("5s")).where(rows.click == 1),
        "Surface": rows.surface,
        "no": rows.price,  # YAML would read this name as false
        "Site": "shop",
        "x7": rows.watched,
        "Liked": rows.click * (rows.price > 0.99),
        "pCTR": rows.price / 2,
        "Clicked": rows.click.map({0: "no", 1: "yes"}),
    }
    text = pd.DataFrame(export).to_csv(index=False, sep=";", decimal=",")
    data = init("Clicks, by day;2024" + ";" * 11 + "\n" + text)
    assert (data.user, data.item) == ("Customer ID", "productId")
    assert (data.time, data.label, data.threshold) == ("Shown At", "Clicked", None)
    assert (data.context, data.outcomes) == (("Surface", "no"), ("x7", "Liked"))
    assert (data.keep, data.anonymous, data.numeric) == (("pCTR",), ("guest",), ("no",))
    assert data.path == "log.csv"
    assert not any("Warning" in note for note in Dataset.load(prepare(data)).notes)
    comments = (tmp_path / "my.yaml").read_text()
    for said in (
        "Request ID",
        "Day, Clicked At",
        "constant: Site",
        "x7 alone predicts",
        "delay=1h",
    ):
        assert said in comments


def test_what_the_user_names_is_kept_even_if_it_leaks(init):
    data = init(planted(), user="item", item="user", context=["watched"], outcomes=[])
    assert (data.user, data.context, data.outcomes) == ("item", ("watched",), ())
    assert "'watched' alone predicts" in Dataset.load(prepare(data)).notes[-1]


def test_a_rating_becomes_a_label_by_a_stated_threshold(init, tmp_path):
    data = init(ten_rows(rating=[1, 5, 4, 2, 3, 4, 5, 3, 3, 4]).drop(columns="click"))
    assert (data.label, data.threshold, data.outcomes) == ("rating", 4, ("rating",))
    assert "50% of rows" in (tmp_path / "my.yaml").read_text()


def test_logs_that_lack_a_part(init, tmp_path):
    data = init(planted()[["surface", "click"]], out="sub/tabular.yaml")
    assert (data.roots, data.time, data.path) == ({}, None, str(tmp_path / "log.csv"))
    assert "Which column holds the user's ID?" in (tmp_path / "sub/tabular.yaml").read_text()
    data = init(planted()[["user", "item", "time"]].assign(count=[1, 2] * 750), label=None)
    assert (data.label, data.time, data.outcomes) == (None, "time", ("count",))


def test_an_item_table(init):
    rows = planted()
    items = planted_items().rename(columns={"item": "code"})
    items["tags"] = [f"{k % 3},{40 + k % 4}" for k in items.index]
    items["ctr"] = np.linspace(0, 1, len(items))
    items["x1"] = items.index % 2  # all that the label depends on
    items["title"] = ["this|that", *(f"title {k}" for k in items.index[1:])]
    items["added"] = "2020-01-01"
    data = init(rows, {"t.csv": items}, items="t.csv")
    assert (data.items.key, data.items.features) == ("code", ("tags", "length"))
    assert data.lists == {"tags": ","}


def test_the_simulators_files_are_placed_as_in_its_preset(init, tmp_path):
    simulate(SimulatorSettings(rows=2000), 0, tmp_path)
    files = {"likes.csv": "user_id,video_id\nu1,v1\n", "notes.csv": "a,b\nc,d\n"}
    data, preset = init(None, files, tables="*.csv"), compose_job({}).data
    for key in ("user", "item", "time", "label", "context", "outcomes"):
        assert getattr(data, key) == getattr(preset, key)

    def sides(data):
        tables = {name: (t.path, t.key, t.created) for name, t in data.tables.items()}
        return tables, {(r.path, frozenset(r.between), r.time) for r in data.relations.values()}

    assert sides(data) == sides(preset)
    assert "What is likes.csv?" in (tmp_path / "my.yaml").read_text()


@pytest.mark.parametrize(
    ("log", "given", "message"),
    [
        (ten_rows().rename(columns={"click": "ok"}), {}, "Add label=COLUMN, one of: ok"),
        (ten_rows(time="03/04/2024"), {}, "data.time_format=day_first"),
        ("1::2::5::1700000000\n" * 3, {}, r"no header.*columns=\["),
        ("0,a,b,c,d\n" * 3, {}, "no header"),
        ("user,item,click\n", {}, "has no rows"),
        (ten_rows(), {"label": "clik"}, "Did you mean 'click'"),
        (ten_rows(), {"lable": "click"}, "Did you mean 'label'"),
        (ten_rows(), {"tables": "absent.csv"}, "No file at"),
        (ten_rows(), {"out": "my.txt"}, "ends in .yaml"),
    ],
)
def test_nothing_is_written_when_init_cannot_tell(init, tmp_path, log, given, message):
    with pytest.raises(InputError, match=message):
        init(log, **given)
    assert [path.name for path in tmp_path.iterdir()] == ["log.csv"]


def test_a_config_is_never_overwritten(init, tmp_path):
    with pytest.raises(InputError, match="never overwritten"):
        init(ten_rows(), {"my.yaml": "mine"})
    assert (tmp_path / "my.yaml").read_text() == "mine"


def test_snapshots_are_read_as_of_each_row(init):
    days = {
        f"items/dt=2023-11-{day}/0.csv": planted_items().assign(views=day) for day in (13, 14, 15)
    }
    data = init(planted(), days, tables="items")
    assert (data.items.valid_from, data.items.features) == ("dt", ("tags", "length", "views"))
