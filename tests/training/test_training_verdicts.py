"""Each way that training can go is told from the others."""

import json
import re

import pytest

import downslope as ds


def warned(*arguments, **settings):
    with pytest.warns(ds.ConvergenceWarning):
        return ds.train(*arguments, **settings)


@pytest.mark.parametrize("steps", [500, None])
@pytest.mark.parametrize("n_batches", [12, 40])
@pytest.mark.parametrize("is_held_out", [True, False])
def test_it_settles_at_the_least_squares_line(torch, nn, line, squared, steps, n_batches, is_held_out):
    model, batches = nn.Linear(4, 1, bias=False), line(n_batches)
    descent = ds.train(model, squared, batches, line(1, 500) if is_held_out else None, steps)
    best = torch.linalg.lstsq(*map(torch.cat, zip(*batches, strict=True))).solution
    assert (descent.verdict, descent.cause, descent.gap) == ("settled", None, None)
    assert torch.allclose(model.weight.T, best, atol=0.01) and descent.passes < 2000


@pytest.mark.parametrize("follows_the_cure", [True, False])
def test_a_loss_that_is_still_falling_goes_on_with_more_steps(torch, nn, squared, follows_the_cure):
    X = torch.randn(600, 2)
    batches = list(zip(X.split(50), (2 * X).sin().prod(1, keepdim=True).split(50), strict=True))
    model = nn.Sequential(nn.Linear(2, 24), nn.Tanh(), nn.Linear(24, 1))
    short = ds.train(model, squared, batches[2:], batches[:2], 120)
    assert (short.verdict, short.cause) == ("unfinished", "iterations")
    more = short.cures[0] if follows_the_cure else {"steps": 600}
    assert ds.train(model, squared, batches[2:], batches[:2], **more).held_out_cost < short.held_out_cost / 2


@pytest.mark.parametrize("steps", [400, None])
def test_overfitting_restores_the_best_weights(nn, line, squared, steps):
    model, held_out = nn.Sequential(nn.Linear(4, 48), nn.ReLU(), nn.Linear(48, 1)), line(1, 100, noise=0.7)
    descent = ds.train(model, squared, line(3, 20, noise=0.7), held_out, steps)
    assert (descent.verdict, descent.cause) == ("settled", "overfitting")
    assert squared(model, held_out[0]).item() == pytest.approx(descent.held_out_costs.min())
    assert descent.held_out_costs[-1] > 1.1 * descent.held_out_cost


@pytest.mark.parametrize("position", [0, 5, 37])
def test_the_batch_that_gave_nan_is_named(torch, nn, line, squared, position):
    model, batches = nn.Sequential(nn.BatchNorm1d(4), nn.Linear(4, 1)), line(40)
    batches[position][0][3, 1] = torch.nan
    descent = warned(model, squared, batches, steps=200)
    assert (descent.verdict, descent.cause) == ("diverged", "bad batch")
    assert descent.bad_batch is batches[position] and f"batch {position} " in descent.explanation
    assert all(tensor.isfinite().all() for tensor in model.state_dict().values())


def test_a_gradient_that_is_nan_under_a_finite_loss_is_traced_to_its_batch(torch, nn, line):
    batches = line(20)
    batches[7] = (0 * batches[7][0], 0 * batches[7][1])

    def loss(model, batch):
        """The distribution refuses the NaN weights of the step after."""
        torch.distributions.Normal(model(batch[0]), 1.0)
        return (model(batch[0]) - batch[1]).square().mean().sqrt()

    descent = warned(nn.Linear(4, 1, bias=False), loss, batches, steps=200)
    assert descent.cause == "bad batch" and descent.bad_batch is batches[7]


@pytest.mark.parametrize("rate", [30.0, 1e4])
def test_a_given_rate_that_is_too_large_diverges(nn, line, rate):
    def loss(model, batch):
        return (model(batch[0]).exp() - batch[1].exp()).square().mean()

    model, batches = nn.Sequential(nn.Linear(4, 8), nn.Linear(8, 1)), line()
    descent = warned(model, loss, batches, steps=100, learning_rate=rate)
    assert (descent.verdict, descent.cause, descent.cures) == ("diverged", "large rate", ({"learning_rate": None},))
    assert ds.train(model, loss, batches, steps=100, **descent.cures[0]).cost < descent.cost / 5


def test_its_own_rate_is_lowered_after_a_blow_up(torch, nn):
    """The way is long, so the rate is high, and just past the bottom the loss is undefined."""
    model = nn.ParameterList([torch.tensor(0.0)])
    descent = ds.train(model, lambda model, _: -model[0] - (3000 - model[0]).log() * 20, steps=600)
    assert descent.rate < min(descent.trials, key=descent.trials.get)
    assert descent.verdict != "diverged" and model[0].item() == pytest.approx(2980, abs=2)


def test_parameters_that_get_no_gradient_are_named(nn, line):
    model = nn.ModuleDict({name: nn.Linear(4, 1, bias=False) for name in ("used", "unused", "muted")})

    def loss(model, batch):
        return (model["used"](batch[0]) + 0 * model["muted"](batch[0]) - batch[1]).square().mean()

    descent = warned(model, loss, line(), steps=100)
    assert descent.without_gradient == ["unused.weight", "muted.weight"] and "unused.weight" in descent.explanation


def test_a_loss_that_is_cut_off_is_refused(torch, nn, line, squared):
    other = nn.Linear(4, 1)
    for loss in (
        lambda model, batch: squared(model, batch).item(),
        lambda model, batch: squared(model, batch).detach(),
        lambda model, batch: squared(model, batch).detach().requires_grad_(),
        lambda model, batch: squared(other, batch),
    ):
        with pytest.raises(ds.InputError, match="cut off"):
            ds.train(nn.Linear(4, 1), loss, line(2), steps=50)


def test_a_loss_that_never_beats_its_start(torch, nn, line, squared):
    model, batches = nn.Linear(4, 1), line()
    start = model.weight.clone()
    rounded = warned(model, lambda model, batch: (model(batch[0]).round() - batch[1]).square().mean(), batches)
    opposed = warned(model, squared, batches, [(X, -9 * y) for X, y in batches], steps=100)
    crawling = warned(model, squared, batches, steps=50, learning_rate=1e-12)
    assert [run.cause for run in (rounded, opposed, crawling)] == ["no gradient", "no progress", "no progress"]
    assert not any(run.succeeded for run in (rounded, opposed, crawling)) and torch.equal(model.weight, start)


@pytest.mark.parametrize("is_held_out", [True, False])
def test_it_can_be_drawn_and_reported(nn, line, squared, tmp_path, is_held_out):
    descent = ds.train(nn.Linear(4, 1), squared, line(), line(2) if is_held_out else None, 100)
    drawn = {trace.name: trace for trace in ds.plot.cost(descent).data if trace.xaxis in (None, "x")}
    assert list(drawn["weights kept"].x) == [descent.best_step] and ("held out" in drawn) == is_held_out
    page = ds.report(descent, tmp_path / "report.html").read_text("utf-8")
    assert descent.verdict in page and "1 × 4" in page  # noqa: RUF001
    assert all(json.loads(figure)["data"] for figure in re.findall(r'"application/json">(.*?)</script>', page))
