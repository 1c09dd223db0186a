import pytest


@pytest.fixture
def nn(torch):
    torch.manual_seed(0)
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield torch.nn
    torch.set_num_threads(threads)


@pytest.fixture
def line(torch, nn):
    """Batches of y = X w + noise, with a noise variance of 0.01."""

    def make(n_batches=12, size=32, noise=0.1):
        X = torch.randn(n_batches, size, 4)
        y = X @ torch.tensor([[1.0], [-0.5], [0.25], [0.0]]) + noise * torch.randn(n_batches, size, 1)
        return list(zip(X, y, strict=True))

    return make


@pytest.fixture
def squared():
    return lambda model, batch: (model(batch[0]) - batch[1]).square().mean()
