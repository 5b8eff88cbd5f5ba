"""A DQN in Flax NNX, whose replay memory is a list with no limit."""

import random
import sys

import jax
import numpy as np
import optax
from flax import nnx

SIZE = 16


class Catch:
    def reset(self):
        self.row, self.column, self.paddle = 0, random.randrange(SIZE), SIZE // 2
        return self.screen()

    def screen(self):
        pixels = np.zeros((SIZE, SIZE), np.float32)
        pixels[self.row, self.column] = pixels[-1, self.paddle] = 1
        return pixels.ravel()

    def step(self, action):
        self.row += 1
        self.paddle = min(max(self.paddle + action - 1, 0), SIZE - 1)
        done = self.row == SIZE - 1
        return self.screen(), float(done and self.paddle == self.column), done


class ReplayMemory:
    def __init__(self):
        self.transitions = []

    def push(self, *transition):
        self.transitions.append(transition)

    def sample(self, size):
        batch = random.sample(self.transitions, size)
        return [np.array(column) for column in zip(*batch, strict=True)]


rngs = nnx.Rngs(0)
graph, params = nnx.split(
    nnx.Sequential(nnx.Linear(SIZE**2, 128, rngs=rngs), nnx.relu, nnx.Linear(128, 3, rngs=rngs))
)
adam = optax.adam(1e-3)


@jax.jit
def q_values(params, states):
    return nnx.merge(graph, params)(states)


@jax.jit
def update(params, moments, states, actions, rewards, next_states, dones):
    targets = rewards + 0.9 * (1 - dones) * q_values(params, next_states).max(1)

    def loss_of(params):
        chosen = q_values(params, states)[np.arange(len(actions)), actions]
        return optax.huber_loss(chosen, targets).mean()

    changes, moments = adam.update(jax.grad(loss_of)(params), moments)
    return optax.apply_updates(params, changes), moments


random.seed(0)
env, memory, moments, caught = Catch(), ReplayMemory(), adam.init(params), 0.0
state = env.reset()
for step in range(int(sys.argv[1])):
    greedy = int(np.asarray(q_values(params, state)).argmax())
    action = random.randrange(3) if random.random() < 0.1 else greedy
    next_state, reward, done = env.step(action)
    memory.push(state, action, reward, next_state, done)
    state = env.reset() if done else next_state
    caught += reward
    if step >= 200:
        params, moments = update(params, moments, *memory.sample(32))
    if step % 500 == 0:
        print("step", step, "caught", caught)
print("RESULT weights", sum(float(abs(leaf).sum()) for leaf in jax.tree.leaves(params)))
print("RESULT caught", caught)
