"""What the routes answer, with the app in this process."""

import json
import re

import numpy as np
import pandas as pd
import pytest
import schemathesis
from hypothesis import HealthCheck, given, seed, settings
from schemathesis.checks import not_a_server_error
from schemathesis.specs.openapi.checks import response_schema_conformance, status_code_conformance

import gmtctr
from tests.logs import train_on
from tests.serving.clients import samples

ROW = {"user": "u1", "item": "i2", "surface": "app", "price": 0.5, "seen": "app|i2"}
EVENT = ROW | {"time": 1_700_100_000, "click": 0, "watched": 0}


def post(client, route, rows, **more):
    rows = rows.to_dict("records") if isinstance(rows, pd.DataFrame) else rows
    answer = client.post(f"/v1/{route}", json={"rows": rows, **more})
    assert answer.is_success, answer.text
    return answer.json()


def scores(client, rows):
    return np.array(post(client, "score", rows)["scores"])


def test_scores_are_the_stored_ones(connect, tested):
    client = connect()
    np.testing.assert_allclose(scores(client, tested), tested["stored"], 0, 1e-5)
    np.testing.assert_allclose(scores(client, tested[7:8]), tested["stored"][7:8], 0, 1e-5)
    assert post(client, "score", []) == {"scores": []}


def test_replaying_the_test_period_gives_the_stored_scores(connect, tested):
    client = connect(until=str(tested["time"].min()))
    assert np.abs(scores(client, tested) - tested["stored"]).max() > 1e-4
    for _, page in tested.groupby("time"):
        np.testing.assert_allclose(scores(client, page), page["stored"], 0, 1e-5)
        assert post(client, "events", page)["added"] == len(page)


@pytest.mark.parametrize("model", ["deepfm", "lightgbm", "din"])
def test_any_model_is_served(connect, log, model, tmp_path):
    run, _ = train_on(log, tmp_path / model, f"model={model}", "trainer.max_steps=2")
    stored = pd.read_parquet(run / "predictions.parquet")
    np.testing.assert_allclose(scores(connect(folder=run), stored), stored["score"], 0, 1e-5)


def test_json_values_mean_what_their_text_does_in_a_file(connect, run):
    as_text = [
        ROW | {"user": "1234567890123456789", "price": "1"},
        ROW | {"user": "", "price": "", "seen": ""},
        ROW | {"time": "1700020000"},
    ]
    as_json = [
        ROW | {"user": 1234567890123456789, "price": 1.0, "seen": ["app", "i2"]},
        ROW | {"user": None, "price": None, "seen": []},
        ROW | {"time": 1700020000, "unread": True},
    ]
    expected = gmtctr.predict(run, pd.DataFrame(as_text))["score"]
    client = connect()
    np.testing.assert_allclose(scores(client, as_json), expected, 0, 1e-6)
    neighbour = scores(client, [as_json[0] | {"user": 1234567890123456788}])
    assert abs(neighbour[0] - expected[0]) > 1e-5


def test_rank_orders_the_scores_and_returns_items_as_given(connect):
    client, items = connect(), ["i3", 7, "i2", "i10", "i4"]
    each = scores(client, [ROW | {"item": item} for item in items])
    context = {key: ROW[key] for key in ("surface", "price", "seen")}
    asked = {"user": "u1", "items": items, "context": context}
    ranked = client.post("/v1/rank", json=asked).json()
    assert ranked["items"] == [items[k] for k in np.argsort(-each)]
    np.testing.assert_allclose(ranked["scores"], np.sort(each)[::-1], 0, 1e-6)
    assert client.post("/v1/rank", json=asked | {"top": 2}).json()["items"] == ranked["items"][:2]
    assert client.post("/v1/rank", json=asked | {"items": []}).json() == {"items": [], "scores": []}


def test_an_event_counts_once_and_its_click_replaces_it(connect):
    client, shown = connect(), EVENT | {"event_id": 1}
    later = [ROW | {"time": EVENT["time"] + 1}]
    seen = [scores(client, later)[0]]
    for event, result in (
        (shown, "added"),
        (shown, "repeated"),
        (shown | {"click": 1}, "replaced"),
    ):
        counts = post(client, "events", [event])
        assert counts == {"added": 0, "replaced": 0, "repeated": 0, "dropped": 0} | {result: 1}
        seen.append(scores(client, later)[0])
    assert seen[0] != seen[1] == seen[2] != seen[3]
    assert post(client, "events", [EVENT, EVENT, shown | {"click": 1}])["added"] == 2


def test_a_request_with_a_bad_event_adds_none(connect):
    client, good = connect(), EVENT | {"event_id": "a"}
    answer = client.post("/v1/events", json={"rows": [good, EVENT | {"click": "maybe"}]})
    assert answer.status_code == 422
    assert "row 2: column 'click' has 'maybe'" in answer.json()["detail"]
    assert post(client, "events", [good])["added"] == 1


def test_a_new_item_is_scored_by_its_features(connect):
    client, row = connect(), [ROW | {"item": "novelty"}]
    before = scores(client, row)
    post(client, "entities", [{"item": "novelty", "tags": ["t0", "t3"], "length": 3}], kind="item")
    assert scores(client, row) != before


@pytest.mark.parametrize(
    ("route", "body", "cause"),
    [
        ("score", b'{"rows": [', "not JSON: .* at character 10"),
        ("score", b"", "body: Field required"),
        ("score", b'{"rows": [], "colour": 1}', "body.colour: Extra"),
        ("score", b'{"rows": [7]}', r"body\.rows\.0: "),
        ("score", {"rows": [ROW | {"user": "\ud800"}]}, "'user' has a value that is not valid"),
        ("score", b'{"rows": [{"\\ud800": 1}]}', "surrogate|unicode"),
        ("score", {"rows": [{}]}, "row 1: no 'user'"),
        ("score", {"rows": [ROW, {"user": "u1"}]}, "row 2: no 'item'"),
        ("score", {"rows": [ROW, ROW | {"price": "dear"}]}, "rows, row 2: column 'price'"),
        ("score", {"rows": [ROW | {"price": {"in": 1}}]}, "'price' has a value that is not"),
        ("score", {"rows": [ROW | {"user": 1.2345678901234568e18}]}, "lost digits"),
        ("score", {"rows": [ROW | {"time": "soon"}]}, "cannot be read as a time"),
        ("score", {"rows": [ROW | {f"k{k}": 1} for k in range(200)]}, "205 different keys"),
        ("rank", {"user": "u1", "items": ["i1"]}, "surface"),
        ("rank", {"user": "u1", "items": [["i1"]]}, "body.items.0"),
        ("rank", {"user": "u1", "items": ["i1"], "top": 0}, "body.top"),
        ("rank", {"user": 1, "items": [], "context": dict.fromkeys(range(200))}, "200 keys"),
        ("events", {"rows": [ROW]}, "no column '(click|time)'"),
        ("entities", {"kind": "planet", "rows": [{"id": 1}]}, "planet"),
        ("entities", {"kind": "item", "rows": [{"item": 1, "tags": 2}]}, "'length'.* send null.$"),
        ("entities", {"kind": "item", "rows": [{"tags": 1, "length": 2}]}, "'item'(?!.*null)"),
    ],
)
def test_a_mistake_gets_422_and_its_cause(connect, route, body, cause):
    content = body if isinstance(body, bytes) else json.dumps(body)
    answer = connect().post(
        f"/v1/{route}", content=content, headers={"Content-Type": "application/json"}
    )
    assert answer.status_code == 422
    assert re.search(cause, answer.json()["detail"])


def test_metrics_count_answers_under_a_fixed_set_of_labels(connect):
    client = connect()
    post(client, "score", [ROW, ROW])
    post(client, "events", [EVENT])
    for path in ("/one", "/v1/two", "/v1/score"):
        client.get(path)
    found = samples(client.get("/metrics").text)
    assert {key[1:]: n for key, n in found.items() if key[0] == "gmtctr_requests_total"} == {
        ("/v1/score", "200"): 1,
        ("/v1/events", "200"): 1,
        ("other", "404"): 2,
        ("/v1/score", "405"): 1,
    }
    assert (found["gmtctr_scored_rows_total",], found["gmtctr_events_total", "added"]) == (2, 1)


def test_the_page_of_the_api_loads_nothing_from_elsewhere(connect):
    client = connect()
    links = re.findall(r"(?:src=|href=|url: )[\"']([^\"']+)", client.get("/docs").text)
    assert len(links) == 4
    assert all(link.startswith("/") and client.get(link).is_success for link in links)
    schemas = client.get("/openapi.json").json()["components"]["schemas"]
    assert schemas["Rows"]["properties"]["rows"]["items"]["required"] == list(ROW)


@pytest.mark.parametrize("route", ["score", "rank", "events", "entities"])
def test_generated_requests_get_the_answers_that_are_described(connect, route):
    client = connect()
    operation = schemathesis.openapi.from_dict(client.get("/openapi.json").json())[f"/v1/{route}"]

    @seed(0)
    @settings(max_examples=15, deadline=None, database=None, suppress_health_check=[*HealthCheck])
    @given(operation["POST"].as_strategy())
    def ask(case):
        checks = [not_a_server_error, status_code_conformance, response_schema_conformance]
        bodies = [case.body]
        for row in case.body.get("rows", [])[:1]:  # one odd value at a time gets further
            bodies += [
                case.body | {"rows": [EVENT | {key: row[key]}]} for key in EVENT if key in row
            ]
        for body in bodies:
            case.validate_response(client.post(case.path, json=body), checks=checks)

    ask()
