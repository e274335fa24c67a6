"""The symbolic link that names the run in use."""

import os
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.storage import check_writable
from gmtctr.storage.writing import draft_of, flush


def check_link(link: Path, out: Path) -> None:
    """Before any long work is done for it."""
    own, run = link.absolute(), out.absolute()
    if run.is_relative_to(own) or own.is_relative_to(run):
        raise InputError(
            f"out={out} and promote={link} overlap. Give the new run a folder of its own, as in "
            "out=runs/monday promote=current."
        )
    check_writable(link)
    if link.exists() and not link.is_symlink():
        raise InputError(
            f"promote={link} is not a symbolic link, and is never overwritten. Move the run "
            f"elsewhere, and make a link to it: ln -s RUN {link}"
        )


def repoint(link: Path, run: Path) -> None:
    """In one step. The link is relative, so that both can be moved or mounted elsewhere."""
    draft = draft_of(link)
    draft.symlink_to(os.path.relpath(run.resolve(), link.parent.resolve()), True)
    try:
        draft.replace(link)
    finally:
        draft.unlink(missing_ok=True)
    flush(link.parent)
