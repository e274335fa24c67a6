"""The settings under `data.simulate`."""

from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gmtctr.settings import Settings, Share


class SimulatorSettings(Settings):
    rows: PositiveInt = 30_000  # impressions
    rows_per_user: PositiveFloat = 25  # on average
    rows_per_video: PositiveFloat = 30  # on average
    click_rate: float = 0.3  # of the whole log
    page: PositiveInt = 1  # impressions that a user is shown at one time
    tick_seconds: PositiveInt = 1  # times are rounded down to this
    days: PositiveInt = 28  # that the log spans
    rule: Annotated[int, Field(ge=1, le=3)] | None = None  # InterHAt's check, in place of videos
    match: Share = 0.5  # how often each of its fields has the value that a rule asks for
    world: Literal["videos", "pages", "positions", "shop", "articles"] = "videos"
    page_column: bool = False  # give the log of videos a column page_id
    products: PositiveInt = 200  # in the worlds of pages, positions and shop

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not 0 < self.click_rate < 1:
            raise ValueError("click_rate must lie between 0 and 1.")
        if self.rule and self.world != "videos":
            raise ValueError(f"rule is a simulator of its own, so world cannot be {self.world}.")
        if self.world in ("pages", "positions") and not 2 <= self.page <= self.products:
            raise ValueError(f"page must lie between 2 and products, which is {self.products}.")
        if self.world == "pages" and self.click_rate * self.page >= 1:
            raise ValueError("a page has one click at most, so click_rate must be below 1 / page.")
        if self.world == "shop" and self.rows > self.users * self.products:
            raise ValueError("a user visits a product once: lower rows_per_user or raise products.")
        return self

    @property
    def users(self) -> int:
        return max(10, round(self.rows / self.rows_per_user))

    @property
    def pages(self) -> int:
        return -(-self.rows // self.page)
