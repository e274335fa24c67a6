"""Look after an event store: status, import, export, withdraw, forget or prune.

  gmtctr events status events=STORE [run=RUN]
  gmtctr events import events=STORE run=RUN [source=OTHER_STORE]
  gmtctr events export events=STORE output=events.csv [kind=item]
  gmtctr events withdraw events=STORE event_id=e1,e2
  gmtctr events withdraw events=STORE input=wrong.csv
  gmtctr events forget events=STORE user=u1,u2
  gmtctr events prune events=STORE run=RUN

  status      what the store holds, and how much of it RUN was trained on
  import      copies RUN's own store, or another; doing so again changes nothing
  export      writes each event, or the latest version of each row of a table
  withdraw    takes events back for good, by their IDs or by a file with their IDs
  forget      erases users from the store, from live graphs and from later retrainings
  prune       deletes what RUN was trained on, and keeps a copy of; name the oldest run that
              you may go back to

STORE is an SQLite file, or postgresql://USER@HOST/DATABASE with the password in PGPASSWORD or
~/.pgpass. In place of events=, run=RUN names that run's own store.
"""

from contextlib import ExitStack

from gmtctr.cli.arguments import exactly
from gmtctr.errors import InputError, suggest

_EITHER = ("events", "run")
ACTIONS = {  # with the settings that each needs, and those that it may be given
    "status": ((), _EITHER),
    "import": (_EITHER, ("source",)),
    "export": (("output",), (*_EITHER, "kind")),
    "withdraw": ((), (*_EITHER, "event_id", "input")),
    "forget": (("user",), _EITHER),
    "prune": (("run",), ("events",)),
}


def run(arguments: list[str]) -> int | None:
    action, *rest = arguments or [""]
    if action not in ACTIONS:
        named = action.partition("=")[0]
        raise InputError(f"gmtctr events needs an action first. {suggest(named, ACTIONS)}")
    values = exactly(rest, *ACTIONS[action])
    from gmtctr.cli import event_actions

    with ExitStack() as stack:
        return getattr(event_actions, f"run_{action}")(values, stack)
