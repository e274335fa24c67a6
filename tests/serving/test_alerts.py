"""The example alert rules, under Prometheus's own tool."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from gmtctr.serving.monitor import Monitor

RULES = Path(__file__).parents[2] / "examples" / "alerts.yaml"
ALERTS = [r for r in yaml.safe_load(RULES.read_text())["groups"][0]["rules"] if "alert" in r]
RANK = 'gmtctr_request_seconds_bucket{route="/v1/rank",le="%s"}'
STATUS = 'gmtctr_requests_total{route="/v1/rank",status="%d"}'
STEPS, FAULT = 28 * 60, 25 * 60  # in minutes: a healthy day, and then the fault

GAUGES = {
    'up{job="gmtctr"}': 1,
    "gmtctr_store_down": 0,
    "gmtctr_store_lag_events": 40,
    "gmtctr_newest_event_age_seconds": 3,
}
RATES = {  # a minute
    STATUS % 200: 1000,
    STATUS % 503: 1,
    RANK % "0.1": 999,
    RANK % "1.0": 1000,
    RANK % "+Inf": 1000,
    'gmtctr_reloads_total{result="refused"}': 0,
    "gmtctr_scored_rows_total": 1000,
    'gmtctr_unknown_rows_total{kind="user"}': 100,
    "gmtctr_score_sum": 100,
    "gmtctr_score_count": 1000,
    "gmtctr_live_impressions_total": 1000,
    "gmtctr_live_expected_positives_total": 100,
    "gmtctr_live_positives_total": 105,
    "gmtctr_live_loss_total": 320,
    "gmtctr_live_loss_undone_total": 20,
}
FAULTS = {  # the series that changes, its new value or rate, and the alert's labels
    "GmtctrDown": ('up{job="gmtctr"}', 0, {"job": "gmtctr"}),
    "GmtctrStoreDown": ("gmtctr_store_down", 1, {}),
    "GmtctrFailing": (STATUS % 503, 20, {}),
    "GmtctrSlowRankings": (RANK % "0.1", 950, {}),
    "GmtctrReloadRefused": ('gmtctr_reloads_total{result="refused"}', 1, {"result": "refused"}),
    "GmtctrLagging": ("gmtctr_store_lag_events", 50_000, {}),
    "GmtctrNoEvents": ("gmtctr_newest_event_age_seconds", 2000, {}),
    "GmtctrUnknownIds": ('gmtctr_unknown_rows_total{kind="user"}', 900, {"kind": "user"}),
    "GmtctrScoresShifted": ("gmtctr_score_sum", 50, {}),
    "GmtctrMiscalibrated": ("gmtctr_live_positives_total", 10, {}),
    "GmtctrLossRose": ("gmtctr_live_loss_total", 500, {}),
}


def series(name, before, after):
    """A value for every minute."""
    if name in GAUGES:
        return f"{before}+0x{FAULT - 1} {after}+0x{STEPS - FAULT}"
    return f"0+{before}x{FAULT - 1} {before * FAULT}+{after}x{STEPS - FAULT}"


def test_the_rules_read_metrics_that_the_server_has():
    served = re.findall(r"# TYPE (\S+)", Monitor().text().decode())
    read = set(re.findall(r"gmtctr_\w+", RULES.read_text()))
    assert {re.sub("_(bucket|sum|count)$", "", name) for name in read} <= set(served)


@pytest.mark.skipif(not shutil.which("promtool"), reason="needs promtool, which is in Prometheus")
def test_each_alert_is_quiet_on_a_healthy_day_and_fires_on_its_fault(tmp_path):
    faulty = {name: after for name, after, _ in FAULTS.values()}
    checks = []
    for alert in ALERTS:
        fired = {"exp_labels": FAULTS[alert["alert"]][2], "exp_annotations": alert["annotations"]}
        for minute, expected in ((FAULT - 1, []), (STEPS, [fired])):
            checks.append(
                {"alertname": alert["alert"], "eval_time": f"{minute}m", "exp_alerts": expected}
            )
    inputs = [
        {"series": name, "values": series(name, usual, faulty.get(name, usual))}
        for name, usual in (GAUGES | RATES).items()
    ]
    case = {"interval": "1m", "input_series": inputs, "alert_rule_test": checks}
    suite = {"rule_files": [str(RULES)], "evaluation_interval": "2m", "tests": [case]}
    (tmp_path / "suite.yaml").write_text(yaml.safe_dump(suite))
    for command in (["check", "rules", RULES], ["test", "rules", tmp_path / "suite.yaml"]):
        done = subprocess.run(["promtool", *command], capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stdout + done.stderr
