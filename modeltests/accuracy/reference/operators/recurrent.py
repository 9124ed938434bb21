"""RNN, GRU and LSTM."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from modeltests.accuracy.comparing.elementwise import Tensor
from modeltests.accuracy.reference.definitions import Call, NoOpinion, Readings, defines, wide
from modeltests.accuracy.reference.operators.activations import sigmoid, softplus

Activation = Callable[[Any], Any]
_USUAL = {"RNN": ["tanh"], "GRU": ["sigmoid", "tanh"], "LSTM": ["sigmoid", "tanh", "tanh"]}
_ACTIVATIONS: dict[str, tuple[int, Callable[..., Any]]] = {  # with how many of alpha and beta each takes
    "sigmoid": (0, sigmoid),
    "tanh": (0, np.tanh),
    "relu": (0, lambda x: np.maximum(x, 0)),
    "softplus": (0, softplus),
    "softsign": (0, lambda x: x / (1 + np.abs(x))),
    "elu": (1, lambda x, alpha: np.where(x < 0, alpha * np.expm1(x), x)),
    "leakyrelu": (1, lambda x, alpha: np.where(x < 0, alpha * x, x)),
    "thresholdedrelu": (1, lambda x, alpha: np.where(x > alpha, x, 0)),
    "affine": (2, lambda x, alpha, beta: alpha * x + beta),
    "hardsigmoid": (2, lambda x, alpha, beta: np.clip(alpha * x + beta, 0, 1)),
    "scaledtanh": (2, lambda x, alpha, beta: alpha * np.tanh(beta * x)),
}


class _Cell(NamedTuple):
    """What one direction applies at each step. A step takes the input's share of the gates, and the state."""

    recurrence: Tensor
    bias: Tensor
    peepholes: Tensor
    gates: list[Activation]  # these clip their input
    output: Activation  # of an LSTM
    input_forget: int
    linear_before_reset: int

    def rnn(self, given: Tensor, h: Tensor) -> list[Tensor]:
        """Take a step of an RNN."""
        return [self.gates[0](given + h @ self.recurrence + self.bias)]

    def gru(self, given: Tensor, h: Tensor) -> list[Tensor]:
        """Take a step of a GRU."""
        (f, g), cut = self.gates, 2 * h.shape[1]
        update, reset = np.split(f(given[:, :cut] + h @ self.recurrence[:, :cut] + self.bias[:cut]), 2, 1)
        if self.linear_before_reset:
            past = reset * (h @ self.recurrence[:, cut:] + self.bias[cut:])
        else:
            past = (reset * h) @ self.recurrence[:, cut:] + self.bias[cut:]
        return [(1 - update) * g(given[:, cut:] + past) + update * h]

    def lstm(self, given: Tensor, h: Tensor, c: Tensor) -> list[Tensor]:
        """Take a step of an LSTM."""
        f, g, _ = self.gates
        enter, leave, keep, new = np.split(given + h @ self.recurrence + self.bias, 4, 1)
        enter = f(enter + self.peepholes[0] * c)
        keep = 1 - enter if self.input_forget else f(keep + self.peepholes[2] * c)
        c = keep * c + enter * g(new)
        return [f(leave + self.peepholes[1] * c) * self.output(c), c]


@defines(*_USUAL)
def recurrent(
    x: Tensor,
    weights: Tensor,
    recurrence: Tensor,
    bias: Tensor | None = None,
    lengths: Tensor | None = None,
    first_h: Tensor | None = None,
    first_c: Tensor | None = None,
    peepholes: Tensor | None = None,
    *,
    call: Call,
    activation_alpha: Sequence[float] = (),
    activation_beta: Sequence[float] = (),
    activations: Sequence[str] = (),
    clip: float = np.inf,
    direction: str = "forward",
    hidden_size: int = 0,
    input_forget: int = 0,
    layout: int = 0,
    linear_before_reset: int = 0,
) -> Any:
    """Give the output of every step, and the last state. `clip` may or may not hold for an LSTM's cell too."""
    (ways, rows, size), usual = recurrence.shape, _USUAL[call.operator]
    x, firsts = wide(x).swapaxes(0, layout), [first_h, first_c] if call.operator == "LSTM" else [first_h]
    lengths = np.full(x.shape[1], len(x)) if lengths is None else lengths
    if not lengths.all() and any(first is not None for first in firsts):
        raise NoOpinion("the last state of an empty sequence is unspecified")
    states = [np.zeros((ways, x.shape[1], size)) if s is None else wide(s).swapaxes(0, layout) for s in firsts]
    biases = np.zeros((ways, 2, rows)) if bias is None else wide(bias).reshape(ways, 2, rows)
    holes = np.zeros((ways, 3, size)) if peepholes is None else wide(peepholes).reshape(ways, 3, size)
    functions = list(_activations(activations or usual * ways, list(activation_alpha), list(activation_beta)))

    def one_way(way: int, *, clips_cell: bool) -> list[Tensor]:
        own = functions[way * len(usual) :][: len(usual)]
        gates = [_clipping(function, clip) for function in own]
        output = gates[-1] if clips_cell else own[-1]
        cell = _Cell(
            wide(recurrence[way]).T, biases[way, 1], holes[way], gates, output, input_forget, linear_before_reset
        )
        given, backwards = x @ wide(weights[way]).T + biases[way, 0], way == 1 or direction == "reverse"
        return _run(getattr(cell, call.operator.lower()), given, [state[way] for state in states], lengths, backwards)

    def outputs(*, clips_cell: bool) -> tuple[Tensor, ...]:
        y, *lasts = map(np.stack, zip(*(one_way(way, clips_cell=clips_cell) for way in range(ways)), strict=True))
        return y.swapaxes(0, 2 if layout else 1), *(last.swapaxes(0, layout) for last in lasts)

    if call.operator == "LSTM" and clip < np.inf:
        return Readings(outputs(clips_cell=False), outputs(clips_cell=True))
    return outputs(clips_cell=False)


def _run(step: Callable[..., Any], given: Tensor, state: list[Tensor], lengths: Tensor, back: bool) -> list[Tensor]:
    """Go through the sequences. Past its end, a sequence keeps its state and gives zeros."""
    y = np.zeros((len(given), *state[0].shape))
    for time in range(len(given))[:: -1 if back else 1]:
        running = (time < lengths)[:, None]
        state = [np.where(running, new, old) for new, old in zip(step(given[time], *state), state, strict=True)]
        y[time] = np.where(running, state[0], 0)
    return [y, *state]


def _activations(names: Sequence[str], alphas: list[float], betas: list[float]) -> Iterator[Activation]:
    """Yield the named functions. Those that take an alpha or a beta use them up in order."""
    for name in names:
        count, function = _ACTIVATIONS[name.lower()]
        if not all([alphas, betas][:count]):
            raise NoOpinion(f"runtimes differ on the default parameters of {name}")
        yield _with(function, [values.pop(0) for values in [alphas, betas][:count]])


def _with(function: Callable[..., Any], parameters: list[float]) -> Activation:
    return lambda x: function(x, *parameters)


def _clipping(function: Activation, limit: float) -> Activation:
    return function if limit == np.inf else lambda x: function(x.clip(-limit, limit))
