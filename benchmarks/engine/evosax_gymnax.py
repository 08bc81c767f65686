"""The cart-pole jobs as evosax runs them: gymnax's environment under vmap and scan."""

import jax
import jax.numpy as jnp
import numpy as np
from evosax.problems import GymnaxProblem
from flax import linen

from benchmarks.engine.physics import STEPS


class Policy(linen.Module):
    hidden: bool

    @linen.compact
    def __call__(self, observation, key):
        if self.hidden:
            observation = jnp.tanh(linen.Dense(8)(observation))
        return (linen.Dense(1, use_bias=self.hidden)(observation)[0] > 0).astype(int)


def rollouts(job, candidates, starts):
    """gymnax's cart-pole takes a push to either side and counts steps, so only its speed is compared."""
    problem = GymnaxProblem("CartPole-v1", Policy(job.gains is None), episode_length=STEPS, num_rollouts=starts)
    keys = jax.random.split(jax.random.key(0), candidates)
    genes, state = jax.vmap(problem.sample)(keys), problem.init(keys[0])
    run = jax.jit(lambda key, genes: problem.eval(key, genes, state)[0])
    return lambda: np.asarray(run(keys[0], genes))
