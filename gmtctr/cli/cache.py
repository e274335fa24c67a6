"""List what the cache holds, or clear it.

  gmtctr cache
  gmtctr cache clear
  gmtctr cache clear=all

  clear         deletes prepared data, graphs and simulated logs, which are made again when needed
  clear=KINDS   deletes those kinds, such as graphs,downloads
  clear=all     also deletes downloads, stored tables and compiled kernels

An entry that a job is using is left alone. No run needs the cache for scoring.
GMTCTR_CACHE names the cache's folder, and GMTCTR_CACHE_LIMIT its size (default: 50GB).
"""

import shutil
import time

from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import print_table
from gmtctr.errors import InputError, suggest

_KERNELS = "kernels"


def run(arguments: list[str]) -> None:
    from gmtctr.storage.entry import Entry, release_leases
    from gmtctr.storage.eviction import entries, in_units, size_limit
    from gmtctr.storage.keys import cache_root

    values = exactly(["clear=true" if a == "clear" else a for a in arguments], [], ["clear"])
    limit, root = size_limit(), cache_root()
    release_leases()  # of jobs that this process has finished
    if values.get("clear", "false") != "false":
        _clear(listed(values["clear"]))
    sizes = {entry: entry.size() for entry in reversed(entries())}
    if sizes:
        print_table(
            ["entry", "size", "last used", ""],
            [
                [
                    f"{entry.kind}/{entry.folder.name}",
                    in_units(size),
                    time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used())),
                    "in use" if entry.in_use() else "",
                ]
                for entry, size in sizes.items()
            ],
        )
    print(
        f"{root} holds {in_units(sum(sizes.values()))}, with a limit of {in_units(limit)}, "
        f"and {in_units(Entry(root / _KERNELS).size())} of compiled kernels."
    )


def _clear(kinds: list[str]) -> None:
    from gmtctr.storage.cache import clear_abandoned
    from gmtctr.storage.entry import LOSSES, ONE_FOR_A_JOB
    from gmtctr.storage.eviction import delete_if_unused, entries, in_units
    from gmtctr.storage.keys import cache_root

    found = entries()
    known = sorted({*ONE_FOR_A_JOB, *LOSSES, _KERNELS, *(entry.kind for entry in found)})
    if kinds == ["all"]:
        kinds = known
    elif kinds == ["true"]:
        kinds = [kind for kind in known if kind not in (*LOSSES, _KERNELS)]
    for kind in kinds:
        if kind not in known:
            raise InputError(f"clear: there is no kind '{kind}'. {suggest(kind, [*known, 'all'])}")
    clear_abandoned()
    sizes = {entry: entry.size() for entry in found if entry.kind in kinds}
    freed = [size for entry, size in sizes.items() if delete_if_unused(entry)]
    if _KERNELS in kinds:
        shutil.rmtree(cache_root() / _KERNELS, ignore_errors=True)
    print(f"Deleted {len(freed)} of {len(sizes)} entries, which frees {in_units(sum(freed))}.")
