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

from pydantic import ByteSize

from gmtctr.cli.arguments import exactly, listed
from gmtctr.cli.tables import print_table
from gmtctr.errors import InputError, suggest

_KERNELS = "kernels"


def run(arguments: list[str]) -> None:
    from gmtctr.storage.entry import Entry, release_leases
    from gmtctr.storage.eviction import entries, size_limit
    from gmtctr.storage.keys import cache_root

    values = exactly(["clear=true" if a == "clear" else a for a in arguments], [], ["clear"])
    limit, root = size_limit(), cache_root()
    release_leases()  # of jobs that this process has finished
    if values.get("clear", "false") != "false":
        _clear(listed(values["clear"]))
    lines, total = [], 0
    for entry, size in reversed(entries().items()):
        total += size
        used = time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.last_used()))
        name = f"{entry.kind}/{entry.folder.name}"
        lines.append([name, _in_units(size), used, "in use" if entry.in_use() else ""])
    if lines:
        print_table(["entry", "size", "last used", ""], lines)
    print(
        f"{root} holds {_in_units(total)}, with a limit of {_in_units(limit)}, "
        f"and {_in_units(Entry(root / _KERNELS).size())} of compiled kernels."
    )


def _in_units(size: int) -> str:
    return ByteSize(size).human_readable(decimal=True)


def _clear(kinds: list[str]) -> None:
    from gmtctr.storage.cache import clear_abandoned
    from gmtctr.storage.eviction import LOSSES, delete_if_unused, entries
    from gmtctr.storage.keys import cache_root

    found = entries()
    known = sorted(
        {
            "data",
            "graphs",
            "folds",
            "counters",
            "simulated",
            *LOSSES,
            _KERNELS,
            *(e.kind for e in found),
        }
    )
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
    print(f"Deleted {len(freed)} of {len(sizes)} entries, which frees {_in_units(sum(freed))}.")
