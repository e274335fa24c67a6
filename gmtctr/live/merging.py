"""Merges a journal into a second data set and graph, so that opening need not replay all of it."""

import shutil
from contextlib import closing, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from gmtctr.live.journal import Journal
from gmtctr.live.snapshot import Snapshot
from gmtctr.runs.folder import Run
from gmtctr.storage import save_arrays, staged

MERGE_AFTER = 50_000  # changes, or an eighth of the log if that is more


def is_due(journal: Journal, rows: int) -> bool:
    """Whether the journal of a run with so many rows should be merged."""
    with journal.reading() as (last, merged):
        merged *= (journal.folder / f"merged-{merged}").is_dir()
        return journal.stored and last - merged > max(MERGE_AFTER, (rows + merged) // 8)


def merge(run: Run, trained: Snapshot) -> None:
    """Does nothing while another thread or process merges. Scoring and adding go on meanwhile."""
    journal = Journal(run.folder, run.data_key)
    with closing(journal), suppress(Timeout), FileLock(journal.folder / "merge.lock", timeout=0):
        if not is_due(journal, len(trained.dataset.log)):
            return
        with journal.reading() as (last, merged):
            base = trained.or_merged(journal, merged)
        _keep_only(journal.folder / f"merged-{merged}")
        with staged(journal.folder / f"merged-{last}") as draft:
            whole = base.with_journal(journal, last, draft / "graph")
            save_arrays(draft, {"events": whole.merged})
            whole.dataset.save(draft / "data")
            if whole.graph:
                whole.graph.save(draft / "graph")
        journal.note_merge(last)
        _keep_only(journal.folder / f"merged-{last}")


def _keep_only(folder: Path) -> None:
    """Delete earlier merges, and what a killed one left."""
    for other in folder.parent.glob("*merged-*"):
        if other != folder:
            shutil.rmtree(other, ignore_errors=True)
