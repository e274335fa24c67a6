import numpy as np
import pytest

from tests.logs import planted


def pages(**columns):
    """A hundred pages of three rows."""
    log = planted(300).drop(columns=["price", "watched"])
    first = log.groupby(np.arange(300) // 3).transform("first")
    return log.assign(user=first.user, time=first.time, **columns)


NUMBER, SLOT = np.arange(300) // 3, np.arange(300) % 3 + 1


@pytest.mark.parametrize("name", ["impression_id", "traceId"])
def test_a_request_is_the_page_and_its_slot_the_position(init, name):
    data = init(pages(**{name: NUMBER, "page_id": NUMBER % 2, "Display Rank": SLOT}))
    assert (data.page, data.position) == (name, "Display Rank")
    assert data.context == ("surface", "page_id")


def test_only_a_name_vouches_for_a_page_whose_rows_have_several_times(init):
    log = pages(session_id=NUMBER).assign(time=lambda rows: rows.time + SLOT)
    assert init(log).page is None
    assert init(log.rename(columns={"session_id": "request_id"}), out="b.yaml").page == "request_id"


def test_an_id_for_each_row_is_kept(init, said):
    data = init(pages(impression_id=np.arange(300)))
    assert (data.page, data.keep, data.context) == (None, ("impression_id",), ("surface",))
    assert "Does 'impression_id'" not in said()


def test_a_count_of_each_users_requests_is_asked_about_and_the_remedy_works(init, said):
    log = pages()
    log["request_id"] = log.groupby("user").cumcount() // 3
    data = init(log)
    assert (data.page, data.keep) == (None, ("request_id",))
    assert "Some of its values have several users" in said()
    query = "SELECT * REPLACE (user || '-' || request_id AS request_id) FROM log"
    assert init(None, out="b.yaml", query=query).page == "request_id"


def test_rows_that_are_days_apart_are_no_page_unless_the_user_says_so(init, said):
    log = pages().assign(request_id=lambda rows: rows.user)
    assert init(log).page is None
    assert "more than an hour apart" in said()
    assert init(None, out="b.yaml", page="request_id").keep == ()


def test_a_number_that_a_pages_rows_share_is_no_position(init, said):
    data = init(pages(request_id=NUMBER, banner_pos=NUMBER % 2, rank_score=SLOT / 7))
    assert (data.position, data.context) == (None, ("surface", "banner_pos"))
    assert "Is 'banner_pos' the slot" in said()


def test_without_pages_only_a_plain_name_is_a_position(init):
    data = init(pages(position=SLOT, sales_rank=SLOT * 2))
    assert (data.position, data.context) == ("position", ("surface", "sales_rank"))
