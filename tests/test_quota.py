import numpy as np
import pytest
import scipy.sparse.linalg
from threadpoolctl import threadpool_info, threadpool_limits

from gmtctr.data.content.reduction import _principal_axes
from gmtctr.graph.store.spectra import _solve


def blas_threads():
    return {pool["num_threads"] for pool in threadpool_info() if pool["user_api"] == "blas"}


def node_vectors():
    edges = np.random.default_rng(0).random((300, 300)) < 0.02
    _solve(scipy.sparse.csr_array(edges | edges.T), np.zeros(4), np.zeros((300, 4)))


def principal_axes():
    _principal_axes(np.random.default_rng(0).random((50, 8)), 4)


@pytest.mark.parametrize(
    ("work", "module", "step"),
    [(node_vectors, scipy.sparse.linalg, "eigsh"), (principal_axes, np.linalg, "qr")],
)
def test_a_solver_takes_one_blas_thread_and_gives_the_rest_back(monkeypatch, work, module, step):
    seen, solver = set(), getattr(module, step)

    def watched(*arguments, **options):
        seen.update(blas_threads())
        return solver(*arguments, **options)

    monkeypatch.setattr(module, step, watched)
    with threadpool_limits(2, "blas"):
        before = blas_threads()
        work()
        assert (seen, blas_threads()) == ({1}, before)
