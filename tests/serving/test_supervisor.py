"""The parent's side of a reload, with stand-ins for the workers."""

import socket
from multiprocessing import Pipe
from pathlib import Path
from threading import Event
from unittest.mock import Mock

import pytest

from gmtctr.serving.settings import RunSource
from gmtctr.serving.supervisor import Channel, Supervisor, _Worker

DONE = {"run": "new", "previous": "old", "note": None}


@pytest.mark.parametrize(
    ("votes", "step", "cause"),
    [
        ([(None, "new"), (None, "new")], "commit", None),
        ([(None, "new"), ("It is damaged.", None)], "abort", "It is damaged."),
        ([(None, "new"), (None, "newer")], "abort", "the run changed"),
    ],
)
def test_all_workers_swap_or_none(votes, step, cause, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        parent = Supervisor(listener, RunSource(tmp_path, {}), (Path("old"), "old"), Mock(), Mock())
        parent._stop, ends = Event(), []
        for vote in votes:
            ours, theirs = map(Channel, Pipe(), socket.socketpair())
            parent._workers.append(_Worker(Mock(), ours, ready=True))
            theirs.send("reply", *vote)
            theirs.send("reply", DONE)
            ends.append(theirs)
        parent._asking = parent._workers[:1]
        parent._reload()
    for end in ends:
        assert [end.receive(), end.receive()] == [["prepare", str(tmp_path)], [step]]
    _, told, outcome = ends[0].receive()
    assert cause in told if cause else outcome == DONE
    assert parent._run[1] == ("old" if cause else "new")
