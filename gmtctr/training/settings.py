"""The settings of the neural trainer."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from gmtctr.settings import Dropout, Rate, Settings, Share

Loaders = Annotated[int, Field(ge=0, le=1024)]

_PRIOR_ROWS = 20_000  # so that a tiny log keeps its embeddings
_LARGE_TABLE = 100_000  # rows


class TrainerSettings(Settings):
    max_epochs: PositiveInt = 30  # training usually stops earlier, by its patience
    max_steps: PositiveInt | None = None  # a limit on the batches, as for a quick trial
    batch_size: PositiveInt = 512  # smaller, if an epoch would have fewer than 32 steps
    learning_rate: PositiveFloat = 2e-3  # the highest rate
    warmup_steps: NonNegativeInt = 0  # over which the rate rises from zero
    # How the rate falls after the warm-up.
    schedule: Literal["constant", "linear", "cosine"] = "constant"
    schedule_epochs: PositiveFloat | None = None  # when the fall ends; by default, at the limits
    final_rate: Rate = 0.05  # the share of the rate at which a schedule ends
    weight_decay: NonNegativeFloat = 0.0  # AdamW's, on every matrix
    embedding_l2: NonNegativeFloat = 0.0  # λ in the penalty (λ/2)‖table‖² on whole tables
    embedding_prior: NonNegativeFloat = 0.0  # adds this over (training rows + 20,000) to λ
    clip: PositiveFloat = 10.0  # the gradient's largest norm
    id_dropout: Share = 0.02  # how often a user's or an item's ID is replaced by "unknown"
    value_dropout: Share = 0.01  # the same for any other category
    averaging: Dropout = 0.999  # the decay of the moving average of the weights; 0 for none
    recency: NonNegativeFloat = 0.0  # the last training row weighs e^recency times the first
    page_loss: NonNegativeFloat = 1.0  # the weight of the loss on the order of a page
    negative_rate: Rate = 1.0  # the share of the negatives that an epoch trains on
    sparse_updates: bool | Literal["auto"] = "auto"  # update only the table rows that a step reads
    precision: Literal["float32", "bfloat16"] = "float32"  # of training; scoring is in float32
    flex_attention: bool = False  # on CUDA, train masked attention through FlexAttention

    validations_per_epoch: PositiveInt = 4  # they are at least 40 steps apart
    # Where there are pages, "auc" is the page AUC, and "both" its mean with the pooled AUC.
    monitor: Literal["auc", "both", "logloss"] = "auc"
    patience: PositiveInt = 4  # validations with no gain before training stops
    rate_decay: Share = 1.0  # multiplies the rate at each validation with no gain
    min_gain: NonNegativeFloat = 0.0  # a smaller gain counts as none
    # The same for the page AUC; half of it under monitor=both.
    min_page_gain: NonNegativeFloat = 0.0
    min_epochs: NonNegativeFloat = 0.0  # before which patience does not count

    device: str = "auto"  # cpu, cuda or cuda:N; auto takes CUDA if it is there
    processes: PositiveInt = 1  # each takes `batch_size` rows of a step
    threads: PositiveInt | None = None  # of each process; PyTorch's choice when not given
    loaders: Loaders | None = None  # threads that fill batches; the spare cores when not given
    loader_share: Share = 0.0  # of the cores, those that are kept for loaders
    checkpoint_seconds: NonNegativeFloat = 60.0  # between two checkpoints
    tensorboard: str | None = None  # a folder for the learning curves, written as they come

    def last_step(self, epoch_steps: int) -> int:
        """The step at which training ends, unless it stops early."""
        steps = epoch_steps * self.max_epochs
        return min(steps, self.max_steps or steps)

    def least_gain(self, has_pages: bool) -> float:
        """The least rise of the monitored figure that counts as an improvement."""
        page_share = has_pages * {"auc": 1.0, "both": 0.5, "logloss": 0.0}[self.monitor]
        return max(self.min_gain, page_share * self.min_page_gain)

    def penalty(self, rows: int) -> float:
        """λ for a log with so many training rows. More rows outweigh the prior."""
        return self.embedding_l2 + self.embedding_prior / (rows + _PRIOR_ROWS)

    def updates_sparsely(self, table_rows: int) -> bool:
        if self.sparse_updates == "auto":
            return table_rows > _LARGE_TABLE and not self.embedding_l2
        return self.sparse_updates
