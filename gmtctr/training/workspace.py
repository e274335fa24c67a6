"""The `out=` folder while a job trains into it: one owner, and never a run that seems whole."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import AcquireReturnProxy, FileLock, Timeout

from gmtctr.errors import InputError
from gmtctr.runs.manifest import FAILED, MANIFEST
from gmtctr.storage import check_writable
from gmtctr.storage.access import restrict
from gmtctr.storage.mirror import CHECKPOINT

_SCRATCH = ".training"


class BusyError(InputError):
    """Another process is training into the folder."""


@dataclass(frozen=True)
class Workspace:
    out: Path

    @property
    def checkpoint(self) -> Path:
        return self.out / CHECKPOINT

    @property
    def scratch(self) -> Path:
        return self.out / _SCRATCH

    @property
    def draft(self) -> Path:
        """Where the whole run is written, to be published from."""
        return self.scratch / "run"

    @property
    def lock(self) -> Path:
        return self.scratch / "lock"

    @property
    def sweep(self) -> Path | None:
        """The folder of this job's sweep, if it has one. A sweep marks each job that it starts."""
        return self.out.parent if (self.out.parent / (self.out.name + FAILED)).exists() else None

    @property
    def finished(self) -> bool:
        return (self.out / MANIFEST).exists()

    @contextmanager
    def claimed(self, resume: bool) -> Iterator[None]:
        """Keeps other processes out. A job that ends with nothing to keep leaves nothing."""
        out = self.out
        if self.finished and not self.scratch.exists():  # nothing is written into a run
            self._check(resume)
            yield
            return
        check_writable(out)
        if not self.scratch.exists():
            self._check(resume)
        made = [folder for folder in (out, *out.parents) if not folder.exists()]
        try:
            held = self._locked(timeout=0)
        except Timeout:
            raise BusyError(
                f"Another process is training into {out}. Choose another out=."
            ) from None
        try:
            with self._tidied(held):
                if (self.draft / MANIFEST).exists():
                    self.publish()  # which a kill has cut short
                self._check(resume)
                for leftover in self.scratch.glob(".*"):
                    shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
                yield
        finally:
            with suppress(OSError):  # at the first that is not empty
                for folder in made:
                    folder.rmdir()

    def keep_within(self, access: int) -> None:
        """Closes the folder, and so the checkpoints and the run, to all whom `access` excludes."""
        restrict([self.scratch], access)
        with suppress(PermissionError):  # another user's folder, such as a container's volume
            restrict([self.out], access)

    def publish(self) -> None:
        """Move the draft's files up. The manifest goes last, and makes them a run."""
        entries = sorted(self.draft.iterdir(), key=lambda entry: entry.name == MANIFEST)
        for entry in entries:
            if (self.out / entry.name).exists():
                raise InputError(
                    f"{self.out / entry.name} is in the run's way, and is never overwritten. "
                    "Move it, and run again with resume=true."
                )
        for entry in entries:
            entry.rename(self.out / entry.name)

    def wait(self) -> None:
        """Until no process is training here."""
        with self._tidied(self._locked(timeout=-1)):
            pass

    def _locked(self, timeout: float, retries: int = 10) -> AcquireReturnProxy:
        try:
            self.scratch.mkdir(parents=True, exist_ok=True)
            return FileLock(self.lock).acquire(timeout)
        except (FileNotFoundError, FileExistsError):  # an owner deleted the folder as it left
            if not retries:
                raise
            return self._locked(timeout, retries - 1)

    def _check(self, resume: bool) -> None:
        out = self.out
        if resume and (self.finished or self.checkpoint.exists()):
            return
        if self.checkpoint.exists() and not self.finished:
            raise InputError(
                f"{out} holds an unfinished run, which is never overwritten. "
                "Add resume=true to go on with it, or choose another out=."
            )
        if out.exists() and (not out.is_dir() or {*out.iterdir()} - {self.scratch}):
            raise InputError(f"{out} already exists and is never overwritten. Choose another out=.")

    @contextmanager
    def _tidied(self, held: AcquireReturnProxy) -> Iterator[None]:
        """At the end, deletes what is no longer needed, and releases the lock."""
        lock_remains = False
        try:
            with held:
                try:
                    yield
                finally:
                    lock_remains = self._tidy()
        finally:
            if lock_remains:
                with suppress(OSError):  # another process has taken the lock meanwhile
                    self.lock.unlink(missing_ok=True)
                    self.scratch.rmdir()

    def _tidy(self) -> bool:
        """Returns whether the lock's file remains, as Windows deletes no file that is open."""
        if self.finished:
            self.checkpoint.unlink(missing_ok=True)
        if (self.draft / MANIFEST).exists():
            return False
        for leftover in {*self.scratch.glob("*")} - {self.lock}:
            with suppress(OSError):
                shutil.rmtree(leftover) if leftover.is_dir() else leftover.unlink()
        try:
            self.lock.unlink(missing_ok=True)
        except PermissionError:
            return True
        with suppress(OSError):
            self.scratch.rmdir()
        return False
