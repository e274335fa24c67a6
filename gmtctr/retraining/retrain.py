"""One retraining, from the run in use to the decision on the new one."""

import logging
import math
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from gmtctr.data.added import ADDED
from gmtctr.data.dataset import TEST, Dataset
from gmtctr.data.labels.history import used_until
from gmtctr.errors import InputError
from gmtctr.experiments.job import run_job
from gmtctr.experiments.prepare import prepare
from gmtctr.experiments.settings import Job
from gmtctr.inference.assessment import comparable
from gmtctr.inference.judged import EvaluationRows
from gmtctr.inference.scorer import Scorer
from gmtctr.live.store.event_store import StoreHead
from gmtctr.live.store.location import POINTER, Address, hand_on, open_store
from gmtctr.reporting.figures import OF_LISTS, check_metric
from gmtctr.reporting.lists import paired_lists
from gmtctr.reporting.same_rows import paired_table
from gmtctr.retraining.added_files import write_added
from gmtctr.retraining.comparison import difference_in_words, poor_probabilities, sudden_change
from gmtctr.retraining.decision import DECISION, Retrained, read_decision, write_decision
from gmtctr.retraining.old_scores import lists_of, own_scores, scores_of
from gmtctr.retraining.planning import (
    check_sources,
    chosen_settings,
    holding_out_newest,
    last_time,
    times_of,
    warn_of_new_columns,
    with_added,
    with_forgotten,
)
from gmtctr.retraining.promotion import check_link, repoint
from gmtctr.runs.calibration import ENOUGH
from gmtctr.runs.folder import Run
from gmtctr.runs.manifest import MANIFEST
from gmtctr.runs.upgrade import inheritable_config
from gmtctr.storage import (
    check_format,
    check_writable,
    read_json,
    refuse_occupied,
    staged,
    write_json,
)
from gmtctr.storage.mirror import followed, shown
from gmtctr.training.checkpoint import refuse_other_job
from gmtctr.training.workspace import Workspace

log = logging.getLogger(__name__)

PLAN_VERSION = 2


@dataclass(frozen=True)
class Retraining:
    run: Path  # with no symbolic link in it
    job: Job  # the run's settings, with the user's changes
    out: Path
    link: Path | None
    events: Address | None
    metric: str | None
    min_rows: int
    max_change: float
    skew: str | None

    def __call__(self) -> Retrained:
        """A second call waits for the first, and takes up whatever that one left undone."""
        check_metric(self.metric, bool(self.job.data.page), lists=True)
        if not self.max_change > 1:
            raise InputError("max_change must be a factor above 1, such as 2.")
        check_writable(self.out)
        if self.link:
            check_link(self.link, self.out)
        if not self.job.data.timed:
            raise InputError("retrain needs a run on a timed log, to tell which rows are new.")
        with _held(self.out):
            if not (self.out / MANIFEST).exists() and (refusal := self._train()):
                return refusal
            self._plan.unlink(missing_ok=True)
            with _held(self.link) if self.link else nullcontext():
                return self._decided()

    @property
    def _plan(self) -> Path:
        """Holds the last change that is trained on, so that a checkpoint fits."""
        return self.out.parent / f".{self.out.name}.retraining"

    def _in_use(self) -> Path:
        return followed(self.link).resolve() if self.link and self.link.exists() else self.run

    def _train(self) -> Retrained | None:
        workspace = Workspace(self.out)
        resumes = workspace.checkpoint.exists() or workspace.scratch.exists()
        if not (resumes := resumes and self._plan.exists()):
            refuse_occupied(self.out)
        check_sources(self.job.data)
        with closing(Scorer(self.run, events=self.events, skew=self.skew)) as old:
            head = self._last_change(old)
            if resumes and (plan := read_json(self._plan))["format_version"] == 1:
                # Its checkpoint is of added rows in another form, so training begins again.
                workspace.checkpoint.unlink(missing_ok=True)
                head = StoreHead(plan["last"])
            elif resumes:
                check_format(plan, PLAN_VERSION, f"{self._plan} holds a retraining's plan")
                head = StoreHead(plan["last"], plan["stamp"])
            if head.last:
                warn_of_new_columns(self.job.data, old.dataset.settings)
            job = with_forgotten(self.job, old.feed.store.removals(head.last)[1])
            job = with_added(job, str(write_added(old, head, job.data)))
        used = max(used_until(data) for data in (old.dataset, Run.open(self._in_use()).dataset()))
        times = times_of(job.data)
        new, unused = (int((times > t).sum()) for t in (last_time(old.dataset), used))
        if new < self.min_rows:
            return self._too_few(
                f"Only {new:,} {'row is' if new == 1 else 'rows are'} later than those of "
                f"{_shown(self.run)}, and min_rows is {self.min_rows:,}"
            )
        # With fewer, a quarter of them cannot have enough of both labels.
        if unused * (1 if job.data.labelled else 2) < 8 * ENOUGH:
            return self._too_few(
                f"Only {unused:,} rows are new to the old run, too few to compare on"
            )
        job = holding_out_newest(job, unused / len(times))
        if lack := _too_few_labels(_judged(Dataset.load(prepare(job.data)), used)[1]):
            return self._too_few(lack)
        with staged(self._plan) as draft:
            write_json(draft, {"format_version": PLAN_VERSION, **head._asdict()})
        for warning in run_job(job, self.out, resumes)["warnings"]:
            log.warning(warning)
        return None

    def _last_change(self, old: Scorer) -> StoreHead:
        if old.feed.lacks_pruned:
            raise InputError(
                f"The store was pruned for a later run than {self.run}, so a run made from this "
                "one would lack those events for good. Retrain the later run; any of its "
                "settings can be changed here."
            )
        is_lost = not old.feed.store.id and (old.feed.intake.store or (self.run / POINTER).exists())
        if is_lost:
            raise InputError(
                f"{self.run} was trained on a store that it cannot find. Add events=STORE."
            )
        if old.feed.is_other_store:
            raise InputError(
                f"{self.run} has events of its own, but was trained on another store, whose later "
                f"events would be lost. Run gmtctr events import events=STORE run={self.run}, and "
                "add events=STORE here."
            )
        if self.events is not None and (journal := self.run / "journal").exists():
            log.info(f"{journal} is not read, unless it was imported into the store.")
        return old.feed.store.head()

    def _too_few(self, cause: str) -> Retrained:
        return Retrained(
            "too few", f"{cause}. Nothing was trained; a later retraining takes them in."
        )

    def _decided(self) -> Retrained:
        new = Run.open(self.out)
        if not (new.has_predictions and (new.data_folder / ADDED).is_dir()):
            refuse_occupied(self.out)
        stored = chosen_settings(Job.parse(inheritable_config(new.written_config)))
        refuse_other_job(stored, chosen_settings(self.job), self.out)
        in_use = self._in_use()
        is_linked = bool(self.link and self.link.exists()) and in_use == self.out.resolve()
        if (self.out / DECISION).exists():
            earlier = read_decision(self.out)
            if earlier.outcome == "promoted" and self.link and not is_linked:
                raise InputError(
                    f"{self.out} was promoted before, and {self.link} has been repointed since. "
                    "Choose another out=."
                )
            if earlier.outcome != "accepted" or not self.link:
                log.info(f"{self.out} was decided on already.")
                return earlier
        if in_use == self.out.resolve():  # the link was repointed, and the command then killed
            return Retrained(
                "promoted" if is_linked else "accepted", f"{self.out} is in use already."
            )
        if not (self.out / POINTER).exists():
            with closing(open_store(self.events, self.run, new.dataset())) as store:
                hand_on(store, self.run, self.out)
        result = self._compared(in_use, new)
        if self.link and result.outcome == "promoted":
            repoint(self.link, self.out)
        write_decision(self.out, result, self.link)
        return result

    def _compared(self, in_use: Path, new: Run) -> Retrained:
        dataset = new.dataset()
        with closing(Scorer(in_use, events=self.events, skew=self.skew)) as old:
            fresh, rows = _judged(dataset, used_until(old.dataset))
            if lack := _too_few_labels(rows):
                return Retrained("too few", f"{lack}. {self.out} is trained, but not promoted.")
            names, rate = (_shown(in_use), shown(self.out)), dataset.settings.negative_rate
            both = scores_of(old, new), own_scores(new)
            scores = {
                n: comparable(of_run[fresh], rate) for n, of_run in zip(names, both, strict=True)
            }
            by_lists = self.metric in OF_LISTS or not (self.metric or dataset.settings.labelled)
            lists = lists_of(old, new) if by_lists else []
        table = paired_table(rows, scores, None if by_lists else self.metric)
        if lists and min(map(len, lists)) >= ENOUGH:  # People may only repeat their items.
            by_list = paired_lists(dict(zip(names, lists, strict=True)), self.metric)
            table = table.assign(**dict(by_list.items()), coverage=math.nan)  # type: ignore[arg-type]
        if not (verdict := table["verdict"].iloc[-1]):
            cause = "The new rows give no interval, as they are all of one user"
            return Retrained("too few", f"{cause}. {self.out} is trained, but not promoted.", table)
        found = f"On the newest {len(rows):,} rows, the new run's {difference_in_words(table)}."
        objections = ["It is clearly worse."] * (verdict == "worse")
        if dataset.settings.labelled:  # or else the scores are no probabilities
            objections += poor_probabilities(rows, scores)
            objections += sudden_change(old.dataset, dataset, self.max_change)
        if objections:
            summary = " ".join([found, *objections, f"So {_shown(in_use)} stays."])
            return Retrained("worse", summary, table)
        if not self.link:
            return Retrained("accepted", f"{found} {self.out} is not clearly worse.", table)
        return Retrained("promoted", f"{found} {self.link} now names {self.out}.", table)


def _judged(dataset: Dataset, used: int) -> tuple[np.ndarray, EvaluationRows]:
    """Which test rows come after the time up to which another run has `used` the log; and those."""
    test = dataset.log.rows_of(TEST)
    fresh = dataset.log.as_of[test] > used
    return fresh, EvaluationRows.of(dataset.log, test[fresh])


def _too_few_labels(rows: EvaluationRows) -> str | None:
    clicks = int(rows.label.sum())
    if min(clicks, len(rows) - clicks) >= ENOUGH:
        return None
    return (
        f"The newest rows, which neither run may have used, hold {clicks:,} positives and "
        f"{len(rows) - clicks:,} negatives, and a comparison needs {ENOUGH} of each"
    )


def _shown(run: Path) -> str:
    run = Path(name := shown(run))
    return str(run.relative_to(Path.cwd())) if run.is_relative_to(Path.cwd()) else name


@contextmanager
def _held(path: Path) -> Iterator[None]:
    """Keeps other retrainings from this run or link."""
    path.parent.mkdir(parents=True, exist_ok=True)
    file = path.parent / f".{path.name}.lock"
    lock = FileLock(file)
    try:
        lock.acquire(timeout=0)
    except Timeout:
        log.info(f"Waiting for another retraining, which is using {path}.")
        lock.acquire()
    try:
        yield
    finally:
        with suppress(PermissionError):  # Windows deletes no file that is open
            file.unlink(missing_ok=True)  # whoever waits for it then locks a new one
        lock.release()
