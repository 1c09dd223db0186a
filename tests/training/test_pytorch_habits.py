"""What a PyTorch user takes for granted."""

import warnings
from collections import namedtuple

import pytest

import downslope as ds


@pytest.mark.parametrize("steps", [1, 2, 5, 13, 40, 200])
def test_steps_bound_the_backward_passes_with_the_trials(nn, line, squared, steps, recwarn):
    model, passes = nn.Linear(4, 1), []
    model.weight.register_hook(lambda gradient: passes.append(1))
    descent = ds.train(model, squared, line(), line(2), steps)
    assert len(passes) == descent.passes == steps
    assert descent.iterations >= 2 * steps / 3


@pytest.mark.parametrize(("scale", "low", "high"), [(1e-4, 1e-6, 1e-4), (100, 1, 100)])
def test_the_rate_suits_the_distance_to_go(torch, nn, scale, low, high):
    """As a pretrained model has a short way to go, and a fresh one a long way."""
    model = nn.ParameterList([torch.zeros(20)])
    target = scale * torch.randn(20)
    descent = ds.train(model, lambda model, _: (model[0] - target).square().mean(), steps=400)
    assert low <= descent.rate <= high
    assert torch.allclose(model[0], target, atol=0.01 * scale)


def test_the_rate_that_it_found_repeats_the_run(torch, nn, line, squared):
    batches, first, second = line(), nn.Linear(4, 1), nn.Linear(4, 1)
    second.load_state_dict(first.state_dict())
    found = ds.train(first, squared, batches, steps=100)
    given = ds.train(second, squared, batches, steps=found.iterations, learning_rate=found.rate)
    assert given.trials == {} and torch.equal(first.weight, second.weight)


def test_frozen_parameters_stay_and_tied_ones_stay_tied(torch, nn, line, squared):
    model = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 4), nn.Linear(4, 1))
    nn.init.orthogonal_(model[0].requires_grad_(False).weight)
    model[2].weight = model[1].weight
    frozen = model[0].weight.clone()
    descent = ds.train(model, squared, line(), steps=200)
    assert torch.equal(model[0].weight, frozen) and model[2].weight is model[1].weight
    assert descent.cost < 0.05 and descent.without_gradient == []
    assert all(parameter.grad is None for parameter in model.parameters())


@pytest.mark.parametrize("was_training", [True, False])
def test_it_learns_in_train_mode_and_is_judged_in_eval_mode(torch, nn, line, squared, was_training):
    model = nn.Sequential(nn.Linear(4, 8), nn.BatchNorm1d(8), nn.Dropout(0.2), nn.Linear(8, 1)).train(was_training)
    held_out, seen = line(2), set()

    def loss(model, batch):
        seen.add((any(batch is one for one in held_out), model[2].training, torch.is_grad_enabled()))
        return squared(model, batch)

    descent = ds.train(model, loss, line(), held_out, 100)
    assert {modes[1:] for modes in seen if modes[0]} == {(False, False)}
    assert {training for _, training, learning in seen if learning} == {True}
    assert model.training == model[1].training == was_training
    model.eval()
    assert sum(squared(model, batch).item() for batch in held_out) / 2 == pytest.approx(descent.held_out_cost)
    assert descent.held_out_cost == descent.held_out_costs.min() < 0.05


def test_batch_norm_that_was_put_in_eval_mode_stays_so(nn, line, squared):
    model = nn.Sequential(nn.BatchNorm1d(4).eval(), nn.Linear(4, 1))
    ds.train(model, squared, line(), steps=40)
    assert not model[0].training and not model[0].running_mean.any()


@pytest.mark.parametrize("kind", ["bfloat16", "float64", "complex64"])
def test_other_number_types(torch, nn, line, kind):
    dtype = getattr(torch, kind)
    model = nn.Linear(4, 1, dtype=dtype)
    batches = [(X.to(dtype), y.to(dtype)) for X, y in line()]
    descent = ds.train(
        model, lambda model, batch: (model(batch[0]) - batch[1]).abs().square().mean(), batches, steps=200
    )
    assert model.weight.dtype == dtype and descent.cost < 0.012


def test_sparse_gradients_lazy_layers_and_a_data_loader_of_dictionaries(torch, nn):
    values = torch.randn(30)
    rows = [{"item": index, "value": value, "name": "text"} for index, value in enumerate(values)]
    model = nn.Sequential(nn.Embedding(30, 4, sparse=True), nn.LazyLinear(1))
    loader = torch.utils.data.DataLoader(rows, batch_size=10, shuffle=True)
    ds.train(
        model, lambda model, batch: (model(batch["item"])[:, 0] - batch["value"]).square().mean(), loader, steps=150
    )
    assert torch.allclose(model(torch.arange(30))[:, 0], values, atol=0.05)


def test_a_loss_may_take_apart_or_change_a_loaders_batch(torch, nn):
    def loss(model, batch):
        y = batch.pop("y")
        return (model(batch["x"].div_(255)) - y).square().mean()

    rows = [{"x": 255 * x, "y": 2 * x} for x in torch.randn(12, 1)]
    model = nn.Linear(1, 1)
    descent = ds.train(model, loss, torch.utils.data.DataLoader(rows, batch_size=6), steps=150)
    assert model.weight.item() == pytest.approx(2, abs=0.01) and descent.cost < 1e-4


def test_a_loss_that_takes_derivatives_needs_no_batches(torch, nn):
    def loss(model, batch):
        """u' = u, with u(0) = 1."""
        assert batch is None
        times = torch.linspace(0, 1, 16)[:, None].requires_grad_()
        u = model(times)
        (slope,) = torch.autograd.grad(u.sum(), times, create_graph=True)
        return (slope - u).square().mean() + (u[0, 0] - 1) ** 2

    model = nn.Sequential(nn.Linear(1, 12), nn.Tanh(), nn.Linear(12, 1))
    descent = ds.train(model, loss, steps=500)
    assert model(torch.ones(1, 1)).item() == pytest.approx(torch.e, abs=0.01)
    assert descent.cost == pytest.approx(loss(model, None).item())


def test_a_seed_repeats_the_run_and_leaves_torchs_own_alone(torch, nn, line, squared):
    batches, costs = line(), []
    for seed, callback in ((0, None), (0, lambda step: None), (1, None)):
        torch.manual_seed(5)
        model = nn.Sequential(nn.Dropout(0.1), nn.Linear(4, 1))
        before = torch.get_rng_state()
        costs.append(ds.train(model, squared, batches, steps=60, random_state=seed, callback=callback).cost)
        assert torch.equal(torch.get_rng_state(), before)
    assert costs[0] == costs[1] != costs[2]


def test_the_host_reads_far_less_often_than_each_step(torch, nn, line, squared):
    reads = []

    class Counting(torch.overrides.TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            if function.__name__ in ("item", "tolist", "numpy", "cpu", "__float__", "__int__", "__bool__", "__array__"):
                reads.append(function)
            return function(*args, **(kwargs or {}))

    model, batches, held_out = nn.Sequential(nn.Linear(4, 4), nn.Linear(4, 1)), line(), line(3)
    with Counting():
        ds.train(model, squared, batches, held_out, 400, log_every=1000)
    assert 0 < len(reads) < 400 / 4


def test_batches_follow_the_model_to_its_device(torch, nn):
    from downslope.models.module.learner import Learner

    Pair, seen = namedtuple("Pair", "X names"), []
    batch = {"pair": Pair(torch.ones(2, 4), ["a", "b"]), "more": [(torch.ones(1),)]}

    def loss(model, batch):
        seen.append(batch)
        return model(batch["pair"].X).sum()

    assert Learner(nn.Linear(4, 1, device="meta"), loss, seed=0).backward(batch).is_meta
    assert seen[0]["more"][0][0].is_meta and seen[0]["pair"].names == ["a", "b"] and not batch["pair"].X.is_meta


@pytest.mark.parametrize("at", [30, 150])
def test_ctrl_c_leaves_the_best_weights_so_far(nn, line, squared, at):
    model, held_out, calls = nn.Linear(4, 1), line(1), []

    def loss(model, batch):
        calls.append(1)
        if len(calls) == at + (at > 100) * 250:
            raise KeyboardInterrupt
        return squared(model, batch)

    descent = ds.train(model, loss, line(), held_out, 1000)
    assert (descent.verdict, descent.cause) == ("unfinished", "interrupt")
    assert squared(model, held_out[0]).item() == pytest.approx(descent.held_out_costs.min())
    assert (descent.best_step > 0) == (at > 100)


def test_a_callback_sees_each_step_and_can_stop_the_run(nn, line, squared, capsys):
    seen = []
    descent = ds.train(
        nn.Linear(4, 1),
        squared,
        line(),
        steps=200,
        log_every=7,
        callback=lambda step: seen.append(step.iteration) or step.iteration == 23,
    )
    assert seen == list(range(1, 24)) and (descent.cause, descent.iterations, descent.best_step) == ("callback", 23, 23)
    assert [text.split(":")[0] for text in capsys.readouterr().out.splitlines()] == [
        f"iteration {n}" for n in (7, 14, 21)
    ]


def test_a_rate_may_be_a_function_of_the_step(nn, line, squared):
    descent = ds.train(nn.Linear(4, 1), squared, line(), steps=200, learning_rate=lambda step: 0.2 * 0.98**step)
    assert descent.cost < 0.011 and descent.iterations == 200


def test_bad_input_is_named(torch, nn, line, squared):
    model, batches = nn.Linear(4, 1), line(2)
    spoilt = [batches[0], (batches[1][0] * torch.nan, batches[1][1])]
    for words, arguments in {
        "Module": (len, squared, batches),
        "function of the model": (model, nn.MSELoss(), batches),
        "only once": (model, squared, iter(batches)),
        "batches is empty": (model, squared, []),
        "held_out is empty": (model, squared, batches, []),
        "held-out batch 1": (model, squared, batches, spoilt),
        "before any step": (model, squared, spoilt[1:]),
        "Take the mean": (model, lambda model, batch: model(batch[0]), batches),
        "nothing to train": (nn.ReLU(), squared, batches),
        "steps must": (model, squared, batches, None, 0),
    }.items():
        with pytest.raises(ds.InputError, match=words):
            ds.train(*arguments)


def test_a_trained_model_goes_on_at_a_rate_that_gets_somewhere(nn, line, squared):
    """No step helps on unseen batches here, so those alone would choose the smallest rate that there is."""
    model, batches = nn.Linear(4, 1), line(40)
    ds.train(model, squared, batches, steps=300)
    with warnings.catch_warnings(action="ignore", category=ds.ConvergenceWarning):
        assert ds.train(model, squared, batches, steps=300).rate > 3e-4
