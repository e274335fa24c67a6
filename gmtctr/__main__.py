from gmtctr.cli import run

run()
