"""GMT whose candidates also attend to each other, under a fifth mask: that of their page.

No position is encoded, so reordering a page's rows only reorders their scores.
"""

from dataclasses import replace

import torch
from pydantic import PositiveInt
from torch import Tensor, nn

from gmtctr.batches.batch import Batch, Inputs, Reads
from gmtctr.errors import InputError
from gmtctr.models.graph.gmt import GMT, GMTSettings
from gmtctr.models.registry import register
from gmtctr.nn.transformer import MaskedLayer


class PageSettings(GMTSettings):
    page_layers: PositiveInt = 1

    def reads(self) -> Reads:
        return replace(super().reads(), page=True)


@register("gmt_page", PageSettings)
class PageGMT(GMT):
    def __init__(self, settings: PageSettings, inputs: Inputs) -> None:
        super().__init__(settings, inputs)
        width, heads = self.classifier.body.width, settings.heads
        if width % heads:
            raise InputError(f"model.heads={heads} must divide the last of model.hidden, {width}.")
        self.page_layers = nn.ModuleList(
            MaskedLayer(width, heads, 2 * width, nn.ReLU(), settings.layer_dropout, pre_norm=True)
            for _ in range(settings.page_layers)
        )

    def last_hidden(self, joined: Tensor, batch: Batch) -> Tensor:
        hidden = super().last_hidden(joined, batch)
        assert batch.pages is not None
        pages = (batch.pages,) if hidden.is_cpu else _as_one_row(batch.pages, len(hidden))
        for layer in self.page_layers:
            hidden = layer(hidden, *pages)
        return hidden


def _as_one_row(pages: Tensor, rows: int) -> tuple[Tensor, Tensor]:
    """Offsets and a mask for all the pages at once. Padding each would have to wait for a GPU."""
    page = torch.repeat_interleave(pages.diff(), output_size=rows)
    return torch.arange(2, device=pages.device) * rows, (page[:, None] == page).float()[None, None]
