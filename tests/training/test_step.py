import numpy as np
import pytest
import torch

from gmtctr.batches.batch import Batch, Inputs
from gmtctr.data.fields import Field
from gmtctr.models.base import Network, NetworkSettings, Output
from gmtctr.nn.embedding import EmbeddingSettings, FieldEmbedding, FieldValues
from gmtctr.training.settings import TrainerSettings
from gmtctr.training.step import Stepper


class Lookup(Network):
    """The logit is one table row."""

    def __init__(self, logits):
        super().__init__(NetworkSettings(), Inputs(()))
        field = Field("f", "categorical", "context", len(logits))
        self.embedding = FieldEmbedding([field], EmbeddingSettings(dim=1))
        self.embedding.table.data = torch.tensor(logits)[:, None]

    def forward(self, batch, explain=False):
        return Output(self.embedding(batch.fields).flatten())


def batch_of(codes, label, source):
    fields = FieldValues(torch.tensor(codes)[:, None], (), torch.zeros(len(codes), 0))
    return Batch(fields, torch.tensor(label), source=torch.tensor(source))


def test_a_row_drawn_twice_weighs_no_more_than_another():
    stepper = Stepper(Lookup([0.0, 1.0, 2.0]), TrainerSettings())
    loss = stepper.loss(batch_of([0, 1, 2], [1.0, 0.0, 1.0], [0, 1, 0]))
    first, second = (np.log(2) + np.log1p(np.exp(-2))) / 2, np.log1p(np.e)
    assert loss.item() == pytest.approx((first + second) / 2)


@pytest.mark.parametrize(("l2", "prior", "rows"), [(0.1, 0, 5), (0.04, 3000, 30_000)])
def test_the_penalty_covers_rows_that_the_batch_does_not_touch(l2, prior, rows):
    network, settings = Lookup([0.0, 3.0]), TrainerSettings(embedding_l2=l2, embedding_prior=prior)
    Stepper(network, settings, rows).step(batch_of([0], [1.0], [0]))
    assert network.embedding.table.grad.flatten().tolist() == pytest.approx([-0.5, 0.3])


def test_the_average_follows_the_weights():
    network = Lookup([0.0])
    stepper = Stepper(network, TrainerSettings(averaging=0.05, learning_rate=1, weight_decay=0))
    stepper.step(batch_of([0], [1.0], [0]))  # Adam's first step is the learning rate
    assert network.embedding.table.item() == pytest.approx(1)
    assert stepper.averaged.embedding.table.item() == pytest.approx(0.95)


def skewed_batches(steps, values=50, size=8):
    """The rarest values come up once in a few hundred steps, and the last never."""
    random, chance = np.random.default_rng(0), np.r_[1 / np.arange(1, values) ** 2, 0]
    for _ in range(steps):
        codes = random.choice(values, size, p=chance / chance.sum())
        label = random.random(size) < np.where(codes % 2, 0.9, 0.2)
        yield batch_of(codes.tolist(), label.astype(float).tolist(), list(range(size)))


def sparse_and_reference(steps, **settings):
    """The averaged table under sparse updates, and under dense Adam without momentum."""
    start = np.random.default_rng(1).normal(0, 0.1, 50).tolist()
    settings = TrainerSettings(
        sparse_updates=True, learning_rate=0.01, embedding_prior=0, **settings
    )
    stepper, dense = Stepper(Lookup(start), settings), Lookup(start)
    table, average = dense.embedding.table, torch.tensor(start)[:, None]
    adam = torch.optim.AdamW([table], 0.01, (0.0, 0.999), weight_decay=settings.weight_decay)
    for step, batch in enumerate(skewed_batches(steps), start=1):
        stepper.step(batch)
        adam.zero_grad()
        loss = torch.nn.functional.binary_cross_entropy_with_logits(
            dense(batch).logits, batch.label
        )
        (loss + settings.embedding_l2 / 2 * table.square().sum()).backward()
        adam.step()
        average.lerp_(table.detach(), 1 - min(settings.averaging, step / (step + 10)))
    return stepper.averaged.embedding.table.detach().flatten(), average.flatten()


@pytest.mark.parametrize(
    "settings", [{"averaging": 0}, {"averaging": 0.9}, {"averaging": 0.99, "weight_decay": 0.1}]
)
def test_sparse_updates_are_adam_without_momentum(settings):
    ours, reference = sparse_and_reference(1200, **settings)
    assert reference.abs().max() > 1
    torch.testing.assert_close(ours, reference, atol=5e-3, rtol=0)


def test_under_sparse_updates_the_penalty_still_reaches_every_row():
    ours, reference = sparse_and_reference(1200, embedding_l2=0.003, averaging=0.99)
    unpenalised, _ = sparse_and_reference(1200, averaging=0.99)
    assert (ours - reference).abs().max() < 0.1 < 0.5 < (unpenalised - reference).abs().max()
    assert abs(ours[-1]) < 1e-3 < abs(unpenalised[-1])  # the row that no step reads


def test_a_sparse_step_writes_only_the_rows_that_it_reads():
    network = Lookup([1.0, 2.0, 3.0])
    stepper = Stepper(network, TrainerSettings(sparse_updates=True, embedding_prior=200))
    before = stepper.state()
    stepper.step(batch_of([1], [1.0], [0]))
    assert network.embedding.table.grad is None
    for name, after in stepper.state().items():
        if "embedding.table" in name:
            assert (after != before[name]).flatten().tolist() == [False, True, False], name


def test_a_model_that_reads_its_table_itself_still_learns():
    class Direct(Lookup):
        def forward(self, batch, explain=False):
            return Output(self.embedding.table[batch.fields.categories.flatten(), 0])

    stepper = Stepper(Direct([0.0, 0.0]), TrainerSettings(sparse_updates=True, averaging=0))
    stepper.step(batch_of([1], [1.0], [0]))
    assert stepper.averaged.embedding.table.flatten().tolist() == pytest.approx([0, 2e-3])


def test_large_tables_are_updated_sparsely_unless_the_whole_table_is_penalised():
    assert [TrainerSettings().updates_sparsely(rows) for rows in (100_000, 100_001)] == [
        False,
        True,
    ]
    assert not TrainerSettings(embedding_l2=1e-5).updates_sparsely(10**7)
    assert not TrainerSettings(sparse_updates=False).updates_sparsely(10**7)


@pytest.mark.parametrize("sparse", [False, True])
def test_a_restored_stepper_goes_on_as_the_first_does(sparse):
    settings = TrainerSettings(sparse_updates=sparse, embedding_prior=200)
    first, second = (Stepper(Lookup([start] * 50), settings) for start in (0.1, 7.0))
    batches = list(skewed_batches(20))
    for batch in batches[:10]:
        first.step(batch)
    first.decay_rate(0.5)
    second.restore(first.state())
    for batch in batches[10:]:
        first.step(batch)
        second.step(batch)
        _ = second.averaged  # looking changes nothing
    assert torch.equal(first.averaged.embedding.table, second.averaged.embedding.table)


@pytest.mark.parametrize("sparse", [False, True])
def test_the_gradient_is_clipped(sparse):
    stepper = Stepper(Lookup([0.0]), TrainerSettings(sparse_updates=sparse, clip=0.1))
    stepper.step(batch_of([0], [1.0], [0]))
    square = stepper.state()["sparse/embedding.table/square" if sparse else "adam/0/exp_avg_sq"]
    assert square.item() == pytest.approx(0.001 * 0.1**2, rel=1e-3)
