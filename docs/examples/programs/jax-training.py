"""Trains a small network with JAX, and then runs it in a compiled loop."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
import numpy as np

random = np.random.default_rng(0)
weights = [jax.device_put(random.normal(0, 0.06, (256, 256)).astype("f")) for _ in range(4)]


def net(weights, values):
    for each in weights:
        values = jax.numpy.tanh(values @ each)
    return values


@jax.jit
def train(weights, batch):
    loss, slopes = jax.value_and_grad(lambda w: ((net(w, batch) - batch / 2) ** 2).mean())(weights)
    return loss, [each - slope for each, slope in zip(weights, slopes)]


for step in range(10):
    batch = random.normal(size=(64, 256)).astype("f")
    loss, weights = train(weights, batch)
    print(f"step {step} loss {loss:.3f}")
looped = jax.lax.fori_loop(0, 8, lambda _, values: net(weights, values), batch)
print(f"on {looped.device.platform}: {abs(looped).mean():.3f}")
