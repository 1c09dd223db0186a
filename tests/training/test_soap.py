"""The rule, as an optimizer in a user's own loop."""

import io

import pytest

import downslope as ds


def take_steps(model, optimizer, loss, batches):
    for batch in batches:
        optimizer.zero_grad()
        loss(model, batch).backward()
        optimizer.step()


def test_on_a_vector_it_is_adam_with_nesterovs_momentum(torch):
    gradients = torch.randn(6, 5, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    weights = torch.zeros(5, dtype=torch.float64, requires_grad=True)
    optimizer = ds.SOAP([weights], lr=0.1)
    mean = square = expected = 0
    for step, gradient in enumerate(gradients):
        weights.grad = gradient
        optimizer.step()
        if step:
            mean = 0.9 * mean + 0.1 * gradient
            square = 0.95 * square + 0.05 * gradient**2
            expected -= 0.1 * (0.9 * mean + 0.1 * gradient) / (1 - 0.9**step) / (square / (1 - 0.95**step)).sqrt()
    assert torch.allclose(weights, expected, atol=1e-4)


@pytest.mark.parametrize("shape", [(6, 4), (260, 100), (100, 260)])
def test_the_bases_become_the_covariances_eigenvectors(torch, nn, shape):
    weights = nn.Parameter(torch.zeros(shape, dtype=torch.float64))
    weights.grad = torch.randn(shape[0], 3).double() * torch.tensor([9, 3, 1]) @ torch.randn(3, shape[1]).double()
    optimizer = ds.SOAP([weights], lr=0.1)
    for _ in range(61):
        optimizer.step()
    for bases, matrix in zip(optimizer.state[weights]["bases"], (weights.grad, weights.grad.T), strict=True):
        for basis, rows in zip(bases, matrix.split(bases.shape[1]), strict=True):
            leading = torch.linalg.eigh(rows @ rows.T).eigenvectors[:, -1]
            assert abs(basis[:, 0] @ leading) == pytest.approx(1, abs=1e-4)
            assert torch.allclose(basis.T @ basis, torch.eye(len(basis)).double(), atol=1e-10)


def test_it_crosses_a_narrow_valley_where_adam_crawls(torch, nn, squared):
    X = torch.randn(200, 8) * torch.logspace(0, -2, 8) @ torch.linalg.qr(torch.randn(8, 8)).Q
    batch, losses = (X, X @ torch.randn(8, 4)), []
    for rule in (ds.SOAP, torch.optim.Adam):
        model = nn.Linear(8, 4)
        optimizer = rule(model.parameters(), lr=0.1)
        schedule = torch.optim.lr_scheduler.LinearLR(optimizer, 1.0, 0.0, 150)
        for _ in range(150):
            take_steps(model, optimizer, squared, [batch])
            schedule.step()
        losses.append(squared(model, batch).item())
    assert losses[0] < losses[1] / 10


def test_the_losss_units_change_nothing(torch, nn, line, squared):
    batches, ends = line(), []
    for unit in (1.0, 2.0**-30, 2.0**30):
        torch.manual_seed(1)
        model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
        take_steps(model, ds.SOAP(model.parameters(), lr=0.01), lambda m, b, unit=unit: unit * squared(m, b), batches)
        ends.append(model[0].weight)
    assert torch.allclose(ends[0], ends[1]) and torch.allclose(ends[0], ends[2])


@pytest.mark.parametrize("kind", ["float32", "bfloat16"])
def test_a_saved_state_goes_on_exactly(torch, nn, line, squared, kind):
    dtype = getattr(torch, kind)
    batches = [(X.to(dtype), y.to(dtype)) for X, y in line(24)]
    first, second = (nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1)).to(dtype) for _ in range(2))
    optimizer, resumed = ds.SOAP(first.parameters(), lr=0.01), ds.SOAP(second.parameters(), lr=1.0)
    take_steps(first, optimizer, squared, batches[:7])
    file = io.BytesIO()
    torch.save(optimizer.state_dict(), file)
    file.seek(0)
    resumed.load_state_dict(torch.load(file, weights_only=True))
    second.load_state_dict(first.state_dict())
    take_steps(first, optimizer, squared, batches[7:])
    take_steps(second, resumed, squared, batches[7:])
    assert torch.equal(first[0].weight, second[0].weight)


def test_bfloat16_keeps_steps_that_are_below_its_rounding(torch):
    weights = torch.ones(3, dtype=torch.bfloat16, requires_grad=True)
    weights.grad = torch.ones_like(weights)
    optimizer = ds.SOAP([weights], lr=5e-4)
    for _ in range(201):
        optimizer.step()
    assert weights.tolist() == pytest.approx([0.9] * 3, abs=0.005)


def test_a_sparse_gradient_moves_only_its_rows_and_as_a_dense_one_would(torch, nn):
    sparse = nn.Embedding(9000, 4, sparse=True)
    start = sparse.weight.detach().clone()
    dense = nn.Embedding.from_pretrained(start.clone(), freeze=False)
    rows = torch.tensor([3, 70, 3])
    for table in (sparse, dense):
        take_steps(table, ds.SOAP(table.parameters(), lr=0.01), lambda model, at: model(at).square().sum(), [rows] * 5)
    assert (sparse.weight != start).any(1).nonzero().ravel().tolist() == [3, 70]
    assert torch.allclose(sparse.weight, dense.weight)


@pytest.mark.parametrize("shape", [(4096, 4096), (768, 3072), (8192, 8), (131, 129), (10**6, 64), (64, 64, 3, 3), (9,)])
def test_memory_is_bounded_and_nothing_is_read_from_the_device(torch, shape):
    """The meta device holds no values, so any read of one would raise."""
    weights = torch.empty(shape, device="meta", requires_grad=True)
    weights.grad = torch.empty_like(weights)
    optimizer = ds.SOAP([weights], lr=0.1)
    for _ in range(3):
        optimizer.step()
    state = optimizer.state[weights]
    sides = [stack for stack in state["bases"] + state["covariances"] if stack is not None]
    assert {tensor.device.type for tensor in [*sides, state["mean"], state["square"], state["scale"]]} == {"meta"}
    n_rows, n_columns = shape[0], weights.numel() // shape[0]
    bound = 0 if len(shape) == 1 or n_rows > 8192 else min(256 * (n_rows + n_columns), 8 * weights.numel())
    assert sum(stack.numel() for stack in sides) <= bound
