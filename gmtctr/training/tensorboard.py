"""A job's figures as TensorBoard events, written as they come."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.extras import needs_extra

Watch = Callable[[int, Mapping[str, float | None]], None]  # takes a step, and figures by tag


def unwatched(step: int, figures: Mapping[str, float | None]) -> None:
    pass


@contextmanager
def board(folder: str | None, out: Path) -> Iterator[Watch]:
    """Writes to a new folder under `folder`, which is named after the run."""
    if folder is None:
        yield unwatched
        return
    parent, out = Path(folder).expanduser().resolve(), out.resolve()
    if (parent / out.name).is_relative_to(out):
        raise InputError(
            f"trainer.tensorboard={folder} would write into the run's own folder, which holds "
            "nothing else. Name another, such as trainer.tensorboard=boards."
        )
    with needs_extra("tensorboard", "trainer.tensorboard"):
        from torch.utils.tensorboard import SummaryWriter
    paths = (parent / (f"{out.name}_{k}" if k > 1 else out.name) for k in count(1))
    with SummaryWriter(next(path for path in paths if not path.exists())) as writer:

        def watch(step: int, figures: Mapping[str, float | None]) -> None:
            for tag, value in figures.items():
                if value is not None:
                    writer.add_scalar(tag, value, step)
            writer.flush()

        yield watch
