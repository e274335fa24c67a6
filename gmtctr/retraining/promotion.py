"""The symbolic link that names the run in use; in object storage, a file with its URL."""

import os
from pathlib import Path

from gmtctr.errors import InputError
from gmtctr.storage import check_writable
from gmtctr.storage.mirror import followed, is_copy, send, shown
from gmtctr.storage.writing import draft_of, flush


def check_link(link: Path, out: Path) -> None:
    """Before any long work is done for it."""
    place, run = Path(shown(link.absolute())), Path(shown(out.absolute()))
    if is_copy(link) != is_copy(out):
        raise InputError("out= and promote= must both be URLs, or both be paths.")
    if is_copy(link) and link.is_dir():
        raise InputError(f"promote={link} is a folder, and is never overwritten.")
    if run.is_relative_to(place) or place.is_relative_to(run):
        raise InputError(
            f"out={out} and promote={link} overlap. Give the new run a folder of its own, as in "
            "out=runs/monday promote=current."
        )
    check_writable(link)
    if link.exists() and not link.is_symlink() and followed(link) == link:
        raise InputError(
            f"promote={link} is not a symbolic link, and is never overwritten. Move the run "
            f"elsewhere, and make a link to it: ln -s RUN {link}"
        )


def repoint(link: Path, run: Path) -> None:
    """In one step. The link is relative, so that both can be moved or mounted elsewhere."""
    if is_copy(link):
        send(run)
        link.write_text(f"{shown(run)}\n", encoding="utf-8")
        try:
            send(link)
        except BaseException:
            link.unlink()  # or a later upload would promote the run unasked
            raise
        return
    draft = draft_of(link)
    draft.symlink_to(os.path.relpath(run.resolve(), link.parent.resolve()), True)
    try:
        draft.replace(link)
    finally:
        draft.unlink(missing_ok=True)
    flush(link.parent)
