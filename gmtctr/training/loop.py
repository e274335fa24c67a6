"""The training loop that every neural model shares."""

import logging
import math
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, nullcontext
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor

from gmtctr.batches.kept import KeptBatches
from gmtctr.batches.loader import Loader
from gmtctr.batches.pool import LoaderPool
from gmtctr.data.dataset import VALID
from gmtctr.errors import InputError
from gmtctr.models.base import Network
from gmtctr.quota import usable_cores
from gmtctr.runs.calibration import Calibration
from gmtctr.runs.fitted import FittedNetwork
from gmtctr.training.checkpoint import Checkpoint, Checkpoints, in_part
from gmtctr.training.cores import divide_cores, using_threads
from gmtctr.training.distributed.scoring import score_together
from gmtctr.training.feeding.feed import BatchFeed, RankBatch
from gmtctr.training.fit import Fit, Length
from gmtctr.training.progress_bar import Outlook, progress_bar
from gmtctr.training.settings import TrainerSettings
from gmtctr.training.signals import StopSignals
from gmtctr.training.step import Stepper
from gmtctr.training.tensorboard import Watch, unwatched
from gmtctr.training.validation import figures_of, metric_of

log = logging.getLogger(__name__)

_MIN_STEPS_BETWEEN_VALIDATIONS = 40  # fewer show only noise, and would stop a small log early


@dataclass
class Progress:
    """How far a stage of training has come. A checkpoint holds it as JSON."""

    earlier: list[Length]  # of the stages before this one
    rows: int = 0
    seconds: float = 0.0
    pauses: int = 0  # those that are behind it
    stalls: int = 0
    decays: list[float] = field(default_factory=list)
    merit: float | None = None  # the best validation's metric; checkpoints use this name
    reference: float | None = None  # the metric at the last gain that was large enough to count
    best: Length = field(default_factory=dict)
    curve: list[dict[str, float | None]] = field(default_factory=list)

    @property
    def speed(self) -> float:
        return self.rows / self.seconds if self.rows else 0.0


class Loop:
    """One stage of training. Steps alternate with pauses, in which the network is validated."""

    def __init__(
        self,
        network: Network,
        loader: Loader,
        settings: TrainerSettings,
        seed: int,
        device: torch.device,
        checkpoints: Checkpoints,
        earlier: Sequence[Length] = (),
        target_weight: float | Sequence[float] = 1.0,
    ) -> None:
        self._loader, self._settings, self._device = loader, settings, device
        self._checkpoints, self._group = checkpoints, checkpoints.group
        cores = usable_cores(self._group.neighbours)
        self._threads, loaders = divide_cores(settings, cores, loader.reads.graph, device)
        # A model of the user's may change its batch in place.
        if loader.reads.graph and type(network).__module__.startswith("gmtctr."):
            loader.kept = loader.kept or KeptBatches()
        self._pool = LoaderPool(loader, loaders)
        self._feed = BatchFeed(self._pool, settings, seed, device, self._group)
        rows, steps = self._feed.epoch_rows, self._feed.epoch_steps
        self._stepper = Stepper(network.to(device), settings, rows, target_weight, steps)
        self._stepper.warm_up(self._feed.sample())
        self._progress = Progress(list(earlier))
        self._best: dict[str, Tensor] = {}
        self._signals, self._saved = StopSignals(), time.monotonic()

    def fit(self, watch: Watch = unwatched, trained: bool = False) -> Fit:
        """Train until validation stops improving, and leave the network with the best weights.

        Those that it starts with compete too, if they are `trained`.
        """
        settings, progress, per_epoch = self._settings, self._progress, self._feed.epoch_steps
        steps = settings.last_step(per_epoch)
        interval = max(per_epoch // settings.validations_per_epoch, _MIN_STEPS_BETWEEN_VALIDATIONS)
        pauses = range(0 if trained else interval, steps + interval, interval)
        # Validations up to this step use up no patience.
        grace = max(settings.warmup_steps, math.floor(settings.min_epochs * per_epoch))
        validating = 0.0
        with self._training():
            for pause in pauses[progress.pauses :]:
                if progress.stalls >= settings.patience:
                    break
                counted = max(pause, (grace // interval + 1) * interval)
                soonest = counted + (settings.patience - progress.stalls - 1) * interval
                self._train_to(min(pause, steps), Outlook(min(soonest, steps), steps, validating))
                started = time.perf_counter()
                self._judge(self._validate(watch), counts=pause > grace)
                validating = (time.perf_counter() - started) / interval
                progress.pauses += 1
            return self._finish()

    def refit(self, length: Length) -> Fit:
        """Train for as long as another run did, lowering the rate where it did."""
        progress, epochs = self._progress, [*length["decays"], length["epochs"]]
        pauses = [math.ceil(round(each * self._feed.epoch_steps, 6)) for each in epochs]
        with self._training():
            for pause in pauses[progress.pauses :]:
                self._train_to(pause, Outlook(pauses[-1], pauses[-1]))
                self._stepper.decay_rate(self._settings.rate_decay)
                progress.pauses += 1
            log.info(f"  epoch {self._epochs:5.2f}  {progress.speed:,.0f} rows/s")
            self._keep(length)
            return self._finish()

    @contextmanager
    def _training(self) -> Iterator[None]:
        log.info(f"  threads: {self._threads} for the network, {self._pool.threads} for loading")
        alone = self._group.size == 1
        shared = nullcontext() if alone else self._stepper.among_ranks(self._feed.sample())
        with self._signals, using_threads(self._threads), closing(self._pool), shared:
            yield

    @property
    def _epochs(self) -> float:
        return self._progress.rows / self._feed.epoch_rows

    def _train_to(self, last: int, outlook: Outlook) -> None:
        feed, progress = self._feed, self._progress
        batches = feed.batches(range(self._stepper.steps, last))
        following: RankBatch | None = None
        stop_flags = None

        def meanwhile() -> None:
            """A rank that is early fills its next batch, where it would wait for the others."""
            nonlocal following, stop_flags
            stop_flags = self._ask_stop_flags()
            following = next(batches, None)

        with closing(batches), progress_bar(self._group.has_terminal, outlook) as show:
            started = time.perf_counter()
            following = next(batches, None)
            while rank_batch := following:
                self._stepper.step(rank_batch.batch, rank_batch.weight, rank_batch.share, meanwhile)
                progress.rows += rank_batch.rows
                progress.seconds += time.perf_counter() - started
                show(self._stepper.steps, self._epochs, progress.rows, progress.seconds)
                started = time.perf_counter()
                started += self._save_or_stop(stop_flags)

    def _validate(self, watch: Watch) -> float:
        """The monitored metric of the weights as they are. Higher is better."""
        data, steps, speed = self._loader.dataset.log, self._stepper.steps, self._progress.speed
        valid, model = data.rows_of(VALID), self._fitted(self._stepper.averaged)
        scores = score_together(model, self._pool, valid, self._group, 1, self._save_or_stop, True)
        if not np.isfinite(scores).all():
            raise InputError(f"Scores are not finite at step {steps}. Lower trainer.learning_rate.")
        first, *further = (figures_of(data, valid, k, score) for k, score in enumerate(scores.T))
        self._progress.curve.append({"epoch": self._epochs, **first})
        page = f"page AUC {first['page_auc'] or math.nan:.4f}  " if "page_auc" in first else ""
        log.info(
            f"  epoch {self._epochs:5.2f}  valid {page}AUC {first['auc'] or math.nan:.4f}  "
            f"log loss {first['logloss']:.4f}  {speed:,.0f} rows/s"
        )
        watch(steps, {f"valid/{name}": v for name, v in first.items()} | {"rows/second": speed})
        # The further targets together count as much as the first.
        others = sum(metric_of(each, self._settings.monitor) / len(further) for each in further)
        return metric_of(first, self._settings.monitor) + others

    def _judge(self, metric: float, counts: bool) -> None:
        """Keep the weights at any gain. Patience starts again only once gains add up to enough."""
        progress = self._progress
        if progress.merit is None or metric > progress.merit:
            progress.merit = metric
            self._keep({"epochs": self._epochs, "decays": list(progress.decays)})
        least = self._settings.least_gain(self._loader.dataset.log.page is not None)
        if progress.reference is None or metric > progress.reference + least:
            progress.reference, progress.stalls = metric, 0
            return
        if not counts:
            return
        progress.stalls += 1
        if self._settings.rate_decay < 1:
            self._stepper.decay_rate(self._settings.rate_decay)
            progress.decays.append(self._epochs)

    def _keep(self, length: Length) -> None:
        weights = self._stepper.averaged.state_dict()
        self._best = {name: value.to("cpu", copy=True) for name, value in weights.items()}
        self._progress.best = length

    def _finish(self) -> Fit:
        self._save()  # scoring the held-out rows and writing the run can be stopped too
        network, progress = self._stepper.network, self._progress
        network.load_state_dict(self._best)
        best = [*progress.earlier, progress.best]
        return Fit(self._fitted(network), progress.rows, progress.seconds, best, progress.curve)

    def _fitted(self, network: Network) -> FittedNetwork:
        neutral = Calibration.neutral(self._loader.dataset.settings.given_targets)
        return FittedNetwork(network, neutral.then(0, math.log(self._settings.negative_rate)))

    def _ask_stop_flags(self) -> Callable[[], list[int]]:
        """Asks whether any rank must stop or save. The answer is its signal, and 1 or 0."""
        due = time.monotonic() - self._saved >= self._settings.checkpoint_seconds
        return self._group.ask_largest(self._signals.pending, int(due))

    def _save_or_stop(self, stop_flags: Callable[[], list[int]] | None = None) -> float:
        """Save if any rank asks for it, and stop at a signal. Returns the seconds of saving."""
        number, save = (stop_flags or self._ask_stop_flags())()
        if not (number or save):
            return 0.0
        started = time.perf_counter()
        self._save()
        if number:
            out = self._checkpoints.workspace.out
            log.warning(f"Saved step {self._stepper.steps:,}. Add out={out} resume=true to go on.")
            self._signals.deliver(number)
        return time.perf_counter() - started

    def _save(self) -> None:
        random = {"cpu": self._group.gather(torch.get_rng_state())}
        if self._device.type == "cuda":
            random["cuda"] = self._group.gather(torch.cuda.get_rng_state(self._device))

        def write() -> None:
            tensors = in_part("stepper", self._stepper.state())
            tensors |= in_part("best", self._best) | in_part("random", random)
            self._checkpoints.write(Checkpoint(tensors, {"progress": asdict(self._progress)}))

        self._group.by_leader(write)
        self._saved = time.monotonic()

    def restore(self, checkpoint: Checkpoint) -> None:
        self._stepper.restore(checkpoint.part("stepper"))
        self._best = {name: value.clone() for name, value in checkpoint.part("best").items()}
        self._progress = Progress(**checkpoint.record["progress"])
        random, rank = checkpoint.part("random"), self._group.rank
        torch.set_rng_state(random["cpu"][rank].clone())
        if self._device.type == "cuda" and "cuda" in random:
            torch.cuda.set_rng_state(random["cuda"][rank].clone(), self._device)
        log.info(f"  going on from step {self._stepper.steps:,}, epoch {self._epochs:.2f}")
