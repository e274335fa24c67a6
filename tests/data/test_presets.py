import numpy as np
import pandas as pd

from gmtctr.config.compose import compose_job
from gmtctr.data.dataset import TEST, UNSCORED, Dataset
from gmtctr.data.times import SECOND
from gmtctr.experiments.prepare import prepare
from tests.data.samples import START, edges, logged, vocabulary, write

KUAIRAND_USER = [
    *("user_active_degree", "is_live_streamer", "is_video_author", "follow_user_num_range"),
    *("fans_user_num_range", "friend_user_num_range", "register_days_range"),
    *(f"onehot_feat{k}" for k in range(18)),
]


def preset(name, root, files=None, **settings):
    small = {"data.min_count": 1} if files else {}
    small |= {f"data.{key}": value for key, value in settings.items()}
    for file, content in (files or {}).items():
        write(root / file, content)
    return Dataset.load(prepare(compose_job({"data": name, "data.root": str(root), **small}).data))


def kinds(dataset):
    found = {}
    for field in dataset.fields:
        found.setdefault(field.kind, []).append(field.name)
    return found


def lines(rows, separator):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def test_kuairand(tmp_path):
    k = np.arange(10)
    log = pd.DataFrame({"user_id": k % 2, "video_id": k % 3, "time_ms": START * 1000 + k})
    log = log.assign(is_click=k % 2, hourmin=2300, tab=1, duration_ms=k + 0.5, play_time_ms=k)
    videos = {"video_id": [0, 1], "author_id": 5, "tag": ["39,43", "2"]}
    videos |= dict.fromkeys(["video_type", "upload_type", "music_type"], 9.0)
    files = {
        "log_standard_1.csv": log[:6],
        "log_standard_2.csv": log[5:],
        "log_random_1.csv": log.assign(user_id=9),
        "user_features_pure.csv": pd.DataFrame({"user_id": [0]} | dict.fromkeys(KUAIRAND_USER, 1)),
        "video_features_basic_pure.csv": pd.DataFrame(videos),
    }
    dataset = preset("kuairand", tmp_path, files)
    assert dataset.log.time.tolist() == (log.time_ms * 1000).tolist()
    assert vocabulary(dataset.context, "hour") == ["23"]
    assert edges(dataset, "item.tag") == [("0", "39"), ("0", "43"), ("1", "2")]


def test_movietweetings(tmp_path):
    files = {
        "ratings.dat": lines([(k % 2, "0012", k + 1, START + k) for k in range(10)], "::"),
        "movies.dat": '0012::"2001", Again (1968)::Drama|Sci-Fi\n0013::Untitled::\n',
    }
    dataset = preset("movietweetings", tmp_path, files)
    assert dataset.log.label.tolist() == [0] * 7 + [1] * 3
    assert edges(dataset, "item.year") == [("0012", "1968")]
    assert kinds(dataset) == {"categorical": ["user", "item", "year"], "list": ["genres"]}


def test_ml_100k(tmp_path):
    ratings = [(k + 1, 1, k % 5 + 1, START + k) for k in range(25)]
    users = [(k + 1, 20 + k, "F", "artist", "01002") for k in range(25)]
    files = {
        "ml-100k.inter": "user_id:token\titem_id:token\trating:float\ttimestamp:float\n"
        + lines(ratings, "\t"),
        "ml-100k.user": "user_id:token\tage:token\tgender:token\toccupation:token\tzip_code:token\n"
        + lines(users, "\t"),
        "ml-100k.item": "item_id:token\tmovie_title:token_seq\trelease_year:token\t"
        "class:token_seq\n1\tToy Story\t1995\tChildren's Comedy\n",
    }
    dataset = preset("ml-100k", tmp_path, files)
    assert dataset.log.label.tolist() == [0, 0, 1, 1] * 5
    assert edges(dataset, "item.class:token_seq") == [("1", "Children's"), ("1", "Comedy")]
    assert kinds(dataset)["numeric"] == ["age:token"]
    assert len(dataset.fields) == 7


def test_lastfm(tmp_path):
    listens = [(user, (user + k) % 12, 100) for user in range(30) for k in range(3)]
    files = {
        "user_artists.dat": "userID\tartistID\tweight\r\n" + lines(listens, "\t"),
        "user_friends.dat": "userID\tfriendID\n1\t2\n2\t1\n",
        "user_taggedartists.dat": "userID\tartistID\ttagID\n1\t3\t13\n2\t3\t13\n",
    }
    dataset = preset("lastfm", tmp_path, files)
    assert [relation.types for relation in dataset.relations] == [("user", "user"), ("item", "tag")]
    assert (edges(dataset, "friends"), edges(dataset, "tagged")) == ([("1", "2")], [("3", "13")])
    assert dataset.log.label[dataset.log.part != UNSCORED].mean() == 0.25


def test_criteo(tmp_path):
    rows = [(k % 2, "", *[k] * 12, *["05db9164"] * 25, "") for k in range(10)]
    dataset = preset("criteo", tmp_path, {"train.txt": lines(rows, "\t")})
    assert (len(dataset.log), dataset.entities) == (10, {})
    assert {k: len(names) for k, names in kinds(dataset).items()} == {
        "categorical": 26,
        "numeric": 13,
    }


def test_real_kuairand(real_data):
    root = real_data("kuairand")
    dataset = preset("kuairand", root)
    rows = pd.concat(map(pd.read_csv, root.glob("log_standard*.csv"))).drop_duplicates()
    assert np.bincount(dataset.log.part).tolist() == [178_294, 22_288, 22_287]
    assert events(dataset, 1000) == sorted(
        zip(rows.time_ms, rows.user_id, rows.video_id, rows.is_click, strict=True)
    )
    video = ["video_id", "author_id", "video_type", "upload_type", "music_type"]
    assert kinds(dataset) == {
        "categorical": ["user_id", *KUAIRAND_USER, *video, "tab", "hour"],
        "list": ["tag"],
        "numeric": ["duration_ms"],
    }


def test_real_movietweetings(real_data):
    root = real_data("movietweetings")
    dataset = preset("movietweetings", root)
    rows = [map(int, line.split("::")) for line in (root / "ratings.dat").read_text().splitlines()]
    assert np.bincount(dataset.log.part).tolist() == [80_000, 10_000, 10_000]
    assert events(dataset, SECOND) == sorted((t, u, i, stars >= 8) for u, i, stars, t in rows)


def events(dataset, unit):
    users, items = (map(int, logged(dataset, role)) for role in ("user", "item"))
    log = dataset.log
    return sorted(zip((log.time // unit).tolist(), users, items, log.label.tolist(), strict=True))


def test_real_lastfm(real_data):
    log = preset("lastfm", real_data("lastfm")).log
    assert log.label.sum() == 92_834
    assert log.label[log.rows_of(TEST)].mean() == 0.25


def test_real_criteo(real_data):
    assert np.bincount(preset("criteo", real_data("criteo")).log.part).tolist() == [
        8000,
        1000,
        1000,
    ]
