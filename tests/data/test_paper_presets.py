import gzip

import pytest

from gmtctr.data.dataset import UNSCORED
from tests.data.samples import START, edges, vocabulary
from tests.data.test_presets import kinds, lines, preset

AVAZU = (
    "id,click,hour,C1,banner_pos,site_id,site_domain,site_category,app_id,app_domain,app_category,"
    "device_id,device_ip,device_model,device_type,device_conn_type,C14,C15,C16,C17,C18,C19,C20,C21"
)
FRAPPE = "user item cnt daytime weekday isweekend homework cost weather country city"


def test_avazu(tmp_path):
    rows = [(10**19 + k, k % 2, 14102100 + k, *["1fbe01fe"] * 13, *[k * 7] * 8) for k in range(40)]
    (tmp_path / "train.gz").write_bytes(gzip.compress(f"{AVAZU}\n{lines(rows, ',')}".encode()))
    dataset = preset("avazu", tmp_path)
    assert kinds(dataset) == {"categorical": AVAZU.split(",")[2:]}
    assert (len(dataset.log), dataset.log.label.sum(), dataset.settings.timed) == (40, 20, False)
    assert vocabulary(dataset.context, "C14") == []  # each is too rare
    assert vocabulary(dataset.context, "site_id") == ["1fbe01fe"]


def test_frappe(tmp_path):
    context = ("morning", "sunday", "weekend", "unknown", "free", "sunny", "United States")
    uses = [
        (user, (user + k) % 12, 5, *context, 100 * user) for user in range(30) for k in range(3)
    ]
    dataset = preset("frappe", tmp_path, {"frappe.csv": lines([FRAPPE.split(), *uses], "\t")})
    assert kinds(dataset) == {"categorical": [c for c in FRAPPE.split() if c != "cnt"]}
    assert dataset.log.label[dataset.log.part != UNSCORED].mean() == pytest.approx(1 / 3)


def test_ml_1m(tmp_path):
    ratings = [(k + 1, 1, k % 5 + 1, START + k) for k in range(25)]
    users = [(k + 1, "F", 25, k, "55455-1234") for k in range(25)]
    (tmp_path / "movies.dat").write_bytes(
        "1::Mis\xe9rables, Les (1995)::Drama|Musical\n".encode("latin-1")
    )
    files = {"ratings.dat": lines(ratings, "::"), "users.dat": lines(users, "::")}
    dataset = preset("ml-1m", tmp_path, files)
    assert (len(dataset.log), dataset.log.label.sum(), dataset.settings.timed) == (20, 10, False)
    assert edges(dataset, "item.year") == [("1", "1995")]
    assert kinds(dataset) == {
        "categorical": ["user", "gender", "age", "occupation", "zip", "item", "year"],
        "list": ["genres"],
    }
