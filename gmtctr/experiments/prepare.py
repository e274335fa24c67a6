"""From a description and its files to a cached data set."""

import shutil
from itertools import chain
from pathlib import Path

import pyarrow.parquet as pq

from gmtctr.data.added import ABOUT, ADDED
from gmtctr.data.content.text_model import TextModel
from gmtctr.data.dataset import TEST_ROWS
from gmtctr.data.frames import FRAMES, copy_frame
from gmtctr.data.schema import DataSettings
from gmtctr.errors import InputError
from gmtctr.inspection.audit import audited
from gmtctr.io.download import downloaded
from gmtctr.io.finding import find_files
from gmtctr.io.lakes import table_versions
from gmtctr.io.reader import folder_values, open_reader
from gmtctr.runs.upgrade import without_later_settings
from gmtctr.simulation.files import simulated_files
from gmtctr.storage import access_of, cache_root, cached, file_digest, fingerprint


def prepare(data: DataSettings) -> Path:
    """The folder of the prepared data set, built unless the cache has these contents already."""
    data = with_root(data)

    def build(folder: Path) -> None:
        with open_reader(data.derive, data.encoding) as reader:
            dataset, test_rows, index = audited(reader, data)
            for file in chain(*source_files(data)):
                if file.is_relative_to(cache_root() / FRAMES):  # It may not last in the cache.
                    copy_frame(reader, file, folder, data)
        dataset.save(folder)
        pq.write_table(test_rows, folder / TEST_ROWS)
        index.save(folder)
        if data.added:  # so that a run keeps them, whatever becomes of the store
            shutil.copytree(data.added, folder / ADDED, copy_function=shutil.copyfile)

    key, access = _cache_key(data), access_of(*chain(*source_files(data)))
    return cached("data", key, build, __file__, access)


def with_root(data: DataSettings) -> DataSettings:
    """The settings with the folder of their files, which are simulated or downloaded if need be."""
    if data.simulate:
        data = data.model_copy(update={"root": str(simulated_files(data.simulate, data.seed))})
    if data.download and data.root is None:
        data = data.model_copy(update={"root": str(downloaded(data.download))})
    return data


def source_files(data: DataSettings) -> list[list[Path]]:
    """The files behind each path that the settings name."""
    return [find_files(path, data.root) for path in (*data.log_paths, *data.side_paths)]


def versions_of(data: DataSettings) -> dict[str, int]:
    """The version that is read of each Delta or Iceberg table."""
    return table_versions([*data.log_paths, *data.side_paths], data.root)


def _cache_key(data: DataSettings) -> str:
    files = source_files(data)
    contents = [[(file_digest(file), folder_values(file)) for file in parts] for parts in files]
    if data.added:
        if not Path(data.added, ABOUT).is_file():
            raise InputError(f"data.added: no rows from gmtctr retrain are in {data.added}.")
        contents.append(
            [(file_digest(file), {}) for file in sorted(Path(data.added).glob("[!.]*"))]
        )
    if data.text_model:  # a folder's files, or the Hub's model, may have changed under its name
        contents.append([(TextModel.find(data.text_model, data.root).revision, {})])
    # Checkpoints and journals are tied to this key, so it stays the same in every release.
    settings = data.model_dump(exclude={"root", "download", "added"})
    return fingerprint(1, without_later_settings({"data": settings})["data"], contents)
