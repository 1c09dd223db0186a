"""`ds.train` against AdamW, Prodigy and Schedule-Free AdamW: held-out losses, and CPU time on one thread."""

import math
import time
from functools import cache
from itertools import chain, count, islice, repeat

import numpy as np
import torch

import downslope as ds
from benchmarks.training_tasks import TASKS

RATES = [1e-4, 3e-4, 1e-3, 3e-3, 1e-2, 3e-2, 1e-1]
FINE_TUNING_RATES = [1e-5, 3e-5, 1e-4, 3e-4, 1e-3, 3e-3, 1e-2]
N_CHECKS = 5
SEEDS = (0, 1, 2)
SHARES = (1, 1 / 2, 1 / 4, 1 / 8)  # of the peers' steps


def make(name, seed):
    torch.manual_seed(seed)
    return TASKS[name]()


def held_out_loss(task):
    task.model.eval()
    with torch.set_grad_enabled(task.batches is None):  # an equation's loss holds derivatives
        loss = task.loss(task.model, task.held_out[0]).item()
    task.model.train()
    return loss if math.isfinite(loss) else math.inf


@cache
def run_peer(name, seed, peer, rate=None):
    """Its last held-out loss, the lowest of five along the way, and the seconds that its steps took."""
    from prodigyopt import Prodigy
    from schedulefree import AdamWScheduleFree

    task = make(name, seed)
    parameters, warm_up = task.model.parameters(), task.steps // 20
    schedule_free = peer == "Schedule-Free"
    if schedule_free:
        optimizer = AdamWScheduleFree(parameters, warmup_steps=warm_up)
        optimizer.train()
    else:
        optimizer = Prodigy(parameters) if peer == "Prodigy" else torch.optim.AdamW(parameters, rate)
        schedule = torch.optim.lr_scheduler.LambdaLR(
            optimizer, lambda step: min((step + 1) / warm_up, (task.steps - step) / (task.steps - warm_up))
        )
    batches = repeat(None) if task.batches is None else chain.from_iterable(task.batches for _ in count())
    losses, seconds = [], 0.0
    for _ in range(N_CHECKS):
        began = time.process_time()
        for batch in islice(batches, task.steps // N_CHECKS):
            optimizer.zero_grad()
            task.loss(task.model, batch).backward()
            optimizer.step()
            if not schedule_free:
                schedule.step()
        seconds += time.process_time() - began
        if schedule_free:
            optimizer.eval()
            if any(isinstance(module, torch.nn.BatchNorm2d) for module in task.model.modules()):
                with torch.no_grad():  # its authors ask for batch norm's statistics at the averaged weights
                    for batch in islice(batches, 30):
                        task.loss(task.model, batch)
        losses.append(held_out_loss(task))
        if schedule_free:
            optimizer.train()
    return {"last": losses[-1], "lowest": min(losses), "seconds": seconds}


def run_train(name, seed, share):
    """Its seconds include its trials and its checks."""
    task = make(name, seed)
    began = time.process_time()
    descent = ds.train(task.model, task.loss, task.batches, task.held_out, int(share * task.steps), random_state=seed)
    seconds = time.process_time() - began
    return {"last": held_out_loss(task), "seconds": seconds, "rate": descent.rate}


def mean(runs, measure):
    return float(np.mean([run[measure] for run in runs]))


def compare(name):
    """AdamW is swept on the first seed, and its two best rates are run on all."""
    rates = FINE_TUNING_RATES if name == "fine_tuning" else RATES
    finalists = sorted(rates, key=lambda rate: run_peer(name, SEEDS[0], "AdamW", rate)["lowest"])[:2]
    swept = {rate: mean([run_peer(name, seed, "AdamW", rate) for seed in SEEDS], "lowest") for rate in finalists}
    best_rate = min(swept, key=swept.get)
    ours = [[run_train(name, seed, share) for seed in SEEDS] for share in SHARES]
    print(f"{name}: best AdamW {swept[best_rate]:.4g}, at {best_rate:g}")
    for share, runs in zip(SHARES, ours, strict=True):
        found = [run["rate"] for run in runs]
        print(f"  train, {share:g} of the steps: {mean(runs, 'last'):.4g} in {mean(runs, 'seconds'):.2f} s, at {found}")
    for peer, rate in (("AdamW", 1e-3), ("Prodigy", None), ("Schedule-Free", None)):
        theirs = [run_peer(name, seed, peer, rate) for seed in SEEDS]
        loss, seconds = mean(theirs, "last"), mean(theirs, "seconds")
        as_low = [mean(runs, "seconds") / seconds for runs in ours if mean(runs, "last") <= loss]
        matched = f"matched in {min(as_low):.2f} of that" if as_low else "not matched"
        print(f"  untuned {peer}: {loss:.4g} in {seconds:.2f} s, {matched}", flush=True)


def main(*names):
    torch.set_num_threads(1)
    run_train("equation", 0, 0.05)  # PyTorch loads much on an optimizer's first step
    for name in names or TASKS:
        compare(name)
