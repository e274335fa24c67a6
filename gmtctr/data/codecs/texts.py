"""Free text."""

from dataclasses import dataclass
from typing import Literal

import pyarrow.compute as pc

from gmtctr.data.content.columns import Texts
from gmtctr.data.content.text_model import TextModel
from gmtctr.io.cells import LIST_MARK, holds
from gmtctr.io.chunks import in_chunks
from gmtctr.io.table import Table

MAX_TEXT = 50_000  # characters in one cell


@dataclass(frozen=True)
class TextCodec:
    model: TextModel | None
    kind: Literal["vector"] = "vector"

    def decode(self, table: Table, column: str) -> Texts:
        text = table.text(column)
        if (long := holds(pc.greater(pc.utf8_length(text), MAX_TEXT))).any():
            problem = f"a text of more than {MAX_TEXT:,} characters, which is the limit."
            table.refuse(long, column, f"{problem} Keep only its beginning.")
        text = in_chunks(lambda part: pc.replace_substring(part, LIST_MARK, ", "), text)
        return Texts(text, self.model.embed if self.model else None)
