"""The settings under `data.simulate`."""

from typing import Annotated, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from gmtctr.settings import Settings, Share


class SimulatorSettings(Settings):
    rows: PositiveInt = 30_000
    rows_per_user: PositiveFloat = 25
    rows_per_video: PositiveFloat = 30
    click_rate: float = 0.3
    page: PositiveInt = 1  # impressions that a user is shown at one time
    tick_seconds: PositiveInt = 1  # times are rounded down to this
    days: PositiveInt = 28
    rule: Annotated[int, Field(ge=1, le=3)] | None = None  # InterHAt's check, in place of videos
    match: Share = 0.5  # how often each of its fields has the value that a rule asks for

    @model_validator(mode="after")
    def _possible(self) -> Self:
        if not 0 < self.click_rate < 1:
            raise ValueError("click_rate must lie between 0 and 1.")
        return self
