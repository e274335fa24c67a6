"""Spreads the parts of a folder over a Ray cluster, and writes a part of results for each.

Workers only read. Their results come back to one writer, so a part that is done twice, after a node
is lost, is still written once.
"""

import logging
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow.parquet as pq

from gmtctr.cluster import connected
from gmtctr.errors import InputError, suggest
from gmtctr.inference.scorer import Scorer
from gmtctr.io.finding import find_files, find_objects
from gmtctr.io.lakes import live_parts, pinned, table_versions
from gmtctr.storage import access_of, refuse_occupied, scratch_folder, staged
from gmtctr.storage.mirror import Mirror, fetched, shown
from gmtctr.storage.objects import StrPath, located, url_of

Work = Callable[[Scorer, Path, Path], object]  # writes the results of one file to another
_ENGINES = ("local", "ray")
_opened: dict[str, Scorer] = {}  # in a worker: that of the latest command


def is_ray(engine: str) -> bool:
    if engine not in _ENGINES:
        raise InputError(f"engine: there is no '{engine}'. {suggest(str(engine), _ENGINES)}")
    return engine == "ray"


def map_parts(scorer: Scorer, work: Work, source: object, output: StrPath | None) -> pd.DataFrame:
    """Returns a line for each part: its `input`, its `output` and that one's number of `rows`."""
    if not isinstance(source, str | Path) or output is None:
        raise InputError("engine=ray needs input=FOLDER, with files, and output=FOLDER.")
    if scorer.setup.reads().page:
        raise InputError("This model reads whole pages, which parts may cut. Leave engine=ray out.")
    versions = table_versions([address := located(source)])
    if versions:
        parts, access = list(map(str, files := live_parts(address))), access_of(*files)
    elif url_of(address):
        mirror, names = find_objects(address)
        parts, access = [located(name, mirror.url) for name in names], access_of(address)
    else:
        parts, access = list(map(str, files := find_files(address))), access_of(*files)
    # Folders such as dt=2024-03-04/ are kept, since they hold a column.
    folders = ([step for step in Path(part).parent.parts if "=" in step] for part in parts)
    names = ["/".join([*steps, f"part-{n:05}.parquet"]) for n, steps in enumerate(folders)]
    task = partial(_run, uuid.uuid4().hex, scorer.arguments, work, versions)
    rows = [0] * len(parts)
    with _writing(output, scorer.run.access & access) as write, connected("engine=ray") as ray:
        ray.data.DataContext.get_current().enable_progress_bars = False
        logging.getLogger("ray.data").setLevel(logging.ERROR)
        items = [{"number": number, "part": part} for number, part in enumerate(parts)]
        spread = ray.data.from_items(items, override_num_blocks=len(items))
        for done in spread.map(task).iter_rows():
            if done["error"]:
                raise InputError(done["error"])
            write(names[done["number"]], done["content"])
            rows[done["number"]] = done["rows"]
    written = [located(name, output) for name in names]
    return pd.DataFrame({"input": parts, "output": written, "rows": rows})


def _run(
    command: str,
    arguments: Mapping[str, Any],
    work: Work,
    versions: Mapping[str, int],
    item: dict[str, Any],
) -> dict[str, Any]:
    done = {"number": item["number"], "content": b"", "rows": 0, "error": ""}
    try:
        if command not in _opened:
            while _opened:
                _opened.popitem()[1].close()
            _opened[command] = Scorer(**arguments)
        with pinned(versions), scratch_folder() as scratch:
            # The parts of a table lie in each machine's own cache.
            table = [part for address in versions for part in live_parts(address)]
            source = table[item["number"]] if table else fetched(item["part"], lease="part")
            work(_opened[command], source, file := scratch / "part.parquet")
            return done | {"content": file.read_bytes(), "rows": pq.read_metadata(file).num_rows}
    except (InputError, OSError) as error:
        return done | {"error": shown(error)}


@contextmanager
def _writing(output: StrPath, access: int) -> Iterator[Callable[[str, bytes], object]]:
    """Fills a new folder, which counts only once it is whole."""
    if url := url_of(output):
        if (mirror := Mirror(url)).versions():
            raise InputError(f"{url} already exists and is never overwritten. Name another.")
        with mirror.hiding(("",)):
            yield mirror.objects.put
        return
    refuse_occupied(folder := Path(output).expanduser(), "output")
    with staged(folder, access) as draft:

        def write(name: str, content: bytes) -> None:
            (draft / name).parent.mkdir(parents=True, exist_ok=True)
            (draft / name).write_bytes(content)

        yield write
