"""The app in this process, and what tests read from its answers."""

import time

from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

from gmtctr.serving.app import build_app
from gmtctr.serving.monitor import Monitor
from gmtctr.serving.reloading import Switch
from gmtctr.serving.settings import RunSource, ServerSettings


def app_client(folder, token=None, warm=True, until=None, events=None, **limits):
    """Its `service` is the one that the app starts with."""
    options = {name: value for name, value in {"until": until, "events": events}.items() if value}
    source = RunSource(folder, options)
    switch = Switch.open(source, source.resolved(), Monitor())
    if warm:
        switch.current.warm_up().result()
    app = build_app(switch, ServerSettings(**limits), token)
    client = TestClient(app, "http://127.0.0.1", raise_server_exceptions=False)
    client.service, client.switch = switch.current, switch
    return client


def samples(text):
    """Each value of /metrics, by its name and the values of its labels."""
    families = text_string_to_metric_families(text)
    return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def point(link, folder):
    link.unlink(missing_ok=True)
    link.symlink_to(folder)
    return link
