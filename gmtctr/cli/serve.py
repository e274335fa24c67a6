"""Score, rank, recommend and take events over HTTP.

  gmtctr serve run=RUN port=8000
  gmtctr serve run=current events=events.sqlite workers=2

  events=       an event store: an SQLite file or a postgresql:// URL (default: the run's own)
  workers=      processes that answer on the one port (default: 1)
  device=       cpu (the default), cuda, cuda:N or auto
  host=         an IP address (default: 127.0.0.1). Any but loopback needs a bearer token,
                in the environment variable GMTCTR_TOKEN or in token_file=
  port=         0 takes any that is free (default: 8000)
  token_file=   a file that holds the token
  max_bytes=    of a request's body (default: 8000000)
  max_rows=     of a request (default: 10000)
  max_queue=    requests under way at once, in each worker (default: 64)
  visibility=   rolling or frozen, in place of the run's own
  delay=        how late feedback arrives, in place of the run's own
  skew=         how far ahead of the clock an event may be dated (default: 15h)
  until=        a rehearsal: the log ends before this time, and posted events are not stored

The routes are described at /docs. SIGHUP or POST /v1/reload swaps in the run that run= now names.
SIGTERM or Ctrl-C stops it, once every request is answered.
"""

import gmtctr
from gmtctr.cli.arguments import exactly


def run(arguments: list[str]) -> None:
    server = ("host", "port", "token_file", "max_bytes", "max_rows", "max_queue")
    more = ("visibility", "delay", "until", "events", "skew", "workers", "device")
    gmtctr.serve(**exactly(arguments, ("run",), (*server, *more)))
