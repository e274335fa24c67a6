import numpy as np
import pandas as pd
import pytest

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import Dataset
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.experiments.prepare import prepare
from gmtctr.simulation.settings import SimulatorSettings
from gmtctr.simulation.videos import simulate
from tests.data.samples import ten_rows, vocabulary
from tests.logs import planted, planted_items, random_labels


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
    assert data.keep == ("Request ID", "pCTR")
    assert (data.anonymous, data.numeric, data.label_time) == (("guest",), ("no",), "Clicked At")
    assert data.path == "log.csv"
    assert not any("Warning" in note for note in Dataset.load(prepare(data)).notes)
    comments = (tmp_path / "my.yaml").read_text()
    for said in (
        "Request ID",
        "as times: Day",
        "constant: Site",
        "x7 alone predicts",
    ):
        assert said in comments


def test_a_leak_that_the_user_names_is_refused_unless_it_is_known(init):
    given = {"user": "item", "item": "user", "context": ["watched"], "outcomes": []}
    with pytest.raises(InputError, match="'watched' alone predicts"):
        init(planted(), **given)
    data = init(planted(), **given, known=["watched"])
    assert (data.user, data.context, data.outcomes) == ("item", ("watched",), ())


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
    assert (data.items.key, data.items.features) == ("code", ("tags", "length", "x1"))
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
        (ten_rows().rename(columns={"item": "thing"}), {"label": None}, "Add item=COLUMN, from"),
        ("1 3:1 10:0.5\n0 2:1\n-1\n", {}, "is LibSVM text"),
        ("2 qid:1 1:0.5 2:1e-3 # doc 7\n", {"label": "click"}, "is LibSVM text"),
        ("1\t0:3:1\t1:10:0.5\n0\t0:2:1\n", {}, "is libFFM text"),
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


def test_a_log_of_positives_takes_the_item_that_init_asked_for(init):
    log = planted()[["user", "item", "time"]].rename(columns={"item": "thing"})
    assert init(log, label=None, item="thing").roots == {"user": "user", "item": "thing"}


def test_a_column_that_cannot_be_read_stops_nothing(init, said):
    log = planted(300).assign(invoice=[f"{'C' * (k % 50 == 0)}{k // 3}" for k in range(300)])
    assert init(log, context=["surface"]).context == ("surface",)
    assert "invoice" not in said()
    data = init(None, out="a.yaml", context=["surface"], categorical=["invoice"])
    assert (data.context, data.categorical) == (("surface",), ())
    assert init(None, out="b.yaml").context == ("surface", "price")
    assert "Is 'invoice' needed? It is left out." in said("b.yaml")
    assert "data.categorical=[invoice]" in said("b.yaml")
    assert "invoice" in init(None, out="c.yaml", categorical=["invoice"]).context
    with pytest.raises(InputError, match="'invoce' is not a context"):
        init(None, out="d.yaml", categorical=["invoce"])


@pytest.mark.parametrize("form", ["%Y%m%d", "%d %b %Y %H:%M", "%B %d, %Y"])
def test_dates_are_known_by_their_values(init, form):
    log = planted(300)
    days = pd.to_datetime(log.pop("time") + 8000 * log.index, unit="s")
    assert init(log.assign(ds=days.dt.strftime(form))).time == "ds"


def test_of_two_fine_times_the_earlier_is_the_impression_s(init):
    log = planted(300)
    seen = log.pop("time")
    assert init(log.assign(b=seen + 25 * log.click, a=seen)).time == "a"


def test_context_that_the_second_lines_of_clicks_lack_stays_context(init):
    log = planted(600).drop(columns=["watched", "price"]).assign(user=range(600))
    clicks = log[log.click == 1].assign(time=lambda own: own.time + 7, surface="")
    assert init(pd.concat([log.assign(click=0), clicks])).context == ("surface",)


def test_headers_that_state_their_types(init):
    log = planted(300)[["user", "item", "click"]].rename(columns={"user": "user_id:token"})
    genres = ["Drama, Old", "War Drama,", "Old"]
    items = planted_items()[["item"]].add_suffix(":token")
    items["genre:token_seq"] = [genres[k % 3] for k in items.index]
    items["shelf:token"], items["type:float"] = 100 + items.index, items.index % 3
    data = init(log, {"a.item": items.to_csv(index=False, sep="\t")}, items="a.item")
    dataset = Dataset.load(prepare(data.model_copy(update={"min_count": 1})))
    encoders = dataset.entities["item"].encoders
    assert sorted(vocabulary(encoders, "genre:token_seq")) == ["Drama,", "Old", "War"]
    kinds = {field.name: field.kind for field in encoders.fields}
    assert (kinds["shelf:token"], kinds["type:float"]) == ("categorical", "numeric")


def test_the_result_of_a_query_is_described(init):
    pages = planted(300).groupby(np.arange(300) // 3).agg({"user": "first", "time": "first"})
    pages["shown"] = [f"i{k % 5}-{k % 2} i7-0 i8-{k % 3 // 2}" for k in pages.index]
    query = """SELECT request_id, user, time, slot, split_part(entry, '-', 1) AS item,
        entry[-1] AS click  -- ${not} a setting: "#"
        FROM log, unnest(string_split(shown, ' ')) WITH ORDINALITY AS t(entry, slot)"""
    data = init(pages.assign(request_id=pages.index), query=query)
    assert (data.query, data.page, data.position) == (query, "request_id", "slot")
    assert (data.item, data.label, data.context) == ("item", "click", ())


def test_the_work_for_a_column_does_not_grow_with_their_number(init, monkeypatch):
    parse, calls = DataSettings.parse, []
    monkeypatch.setattr(DataSettings, "parse", lambda *given: calls.append(1) or parse(*given))
    counts = []
    for width in (2, 20):
        columns = pd.DataFrame(np.random.default_rng(0).integers(9, size=(100, width)))
        log = pd.concat([planted(100), columns.add_prefix("tags ")], axis=1)
        calls.clear()
        assert len(init(log, out=f"{width}.yaml").context) >= width
        counts.append(len(calls))
    assert counts[0] == counts[1]


def test_times_in_digits_are_asked_about_and_not_made_context(init):
    log = planted(300).assign(time=pd.date_range("2024-03-01", periods=300, freq="h"))
    log["time"] = log.time.dt.strftime("%y%m%d%H")
    with pytest.raises(InputError, match="time_format"):
        init(log)
    assert init(None, time_format="%y%m%d%H").time == "time"


def test_the_column_that_the_log_shares_with_the_item_table_is_the_item(init):
    table = "wine,colour\n" + "".join(f"i{k},c{k % 3}\n" for k in range(20))
    data = init(planted().rename(columns={"item": "wine"}), {"w.csv": table}, items="w.csv")
    assert (data.item, data.items.features) == ("wine", ("colour",))


def test_triples_with_no_header_and_a_history_with_other_names_are_recognised(init):
    triples = "".join(f"i{k % 20}\tkind{k % 2}\tvalue{k % 7}\n" for k in range(60))
    files = {"kg.tsv": triples, "history.csv": "user_id,item_id\nu1,i99\nu2,i3\nu1,i3\n"}
    data = init(planted(), files, tables=list(files))
    assert (data.triples.columns, data.history.path) == (
        ("head", "relation", "tail"),
        "history.csv",
    )


def test_triples_and_a_history_are_recognised(init):
    files = {"kg.csv": "h,r,t\ni1,by,a\ni2,by,a\n", "click_history.csv": "user,item\nu1,i99\n"}
    data = init(planted(), files, tables="*.csv")
    assert (data.triples.path, data.history.path) == ("kg.csv", "click_history.csv")


def test_a_strong_column_about_an_earlier_row_stays_context_with_a_question(init, said):
    rows = random_labels(3000).drop(columns="outcome")
    signal = np.random.default_rng(0).normal(size=len(rows))
    rows["click"] = (np.random.default_rng(1).logistic(size=len(rows)) < 2 * signal).astype(int)
    data = init(rows.assign(prev_dwell=np.exp(signal).round(2)))
    assert data.context == ("prev_dwell",)
    assert "Is prev_dwell known before the label?" in said()
