"""Draw the data sets of a model that has state. The state in them is empty, or is what earlier calls really left."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from modeltests.suites import model_file
from modeltests.suites.inputs import recipes
from modeltests.suites.inputs.choices import Choices
from modeltests.suites.inputs.drawing import Draw, Drawer, Recipe
from modeltests.suites.inputs.numbers import Style
from modeltests.suites.inputs.roles import Kind, Role
from modeltests.suites.inputs.sizes import Scale, labels
from modeltests.suites.state.loop import Loop, Run, Values
from modeltests.suites.state.stateful import Stateful

PROMPT, STEPS = 8, 32  # tokens
ALL_AT_ONCE = "all_at_once"  # the data set that holds them all
_EARLIER_CHUNKS = 3
_CHUNK_SEEDS = 1000  # and up, clear of those of the data sets


class StateDrawer(Drawer):
    """Draws the inputs of a model that has state."""

    def __init__(self, stateful: Stateful, choices: Choices, run: Run, free_bytes: int | None = None) -> None:
        """`run` makes the earlier calls."""
        model = model_file.load(stateful.model, weights=False)
        super().__init__(model, choices.hints, choices.dims, choices.config, resize=choices.resize)
        self._stateful, self._run, self._free_bytes = stateful, run, free_bytes
        self._prompt: int | None = None
        if stateful.is_decoder:
            self._fit_to_decoder()

    def _fit_to_decoder(self) -> None:
        """Tell the plain draws what is known of the decoder, and take the prompt's length out of the user's sizes.

        At a later step the prompt is in the cache. A user who sizes the cache too describes one call, which stands.
        """
        stateful = self._stateful
        caches = {each.input: each.grows for each in stateful.carried if each.grows is not None}
        self.roles |= dict.fromkeys(caches, Role(Kind.CACHE))
        self.has_cache = True
        if stateful.vocabulary:
            self.config = {**self.config, "vocab_size": stateful.vocabulary}
        lengths = {labels(port.type)[caches[port.name]] for port in self.ports if port.name in caches}
        if stateful.prompt_dimension in self.dims and lengths.isdisjoint(self.dims):
            self.dims = dict(self.dims)
            self._prompt = self.dims.pop(stateful.prompt_dimension)
            stateful.require_room(1, self._prompt)

    def planned(self, batch: int | None, *, deep: bool) -> Iterator[tuple[str, list[Recipe]]]:
        """Yield the name of each data set, with the recipes to try for it. The first is the one that is timed."""
        stateful = self._stateful
        if not stateful.is_decoder:
            yield from recipes.planned(self, batch, deep=deep)
            return
        takes_a_prompt = stateful.first == stateful.model and not stateful.one_token
        later = Scale(batch or 1, past=self._prompt or PROMPT, new=1)
        yield "seed_0", [Recipe(0, scale=Scale(batch or 1, new=self._prompt) if takes_a_prompt else later)]
        scales = (
            [replace(later, batch=batch or 2, length=16, past=self._prompt or 5), later] if self.resize else [later]
        )
        yield "later_step", [Recipe(1, Style.SIGNED, scale) for scale in scales]
        if takes_a_prompt:
            yield ALL_AT_ONCE, [Recipe(2, Style.SIGNED, Scale(batch or 1, new=PROMPT + STEPS))]
        if deep:
            yield from recipes.further(self, batch)

    def draw(self, recipe: Recipe) -> Draw:
        """Draw every input. Raises CaseError, and whatever an earlier call does."""
        if not recipe.scale.batch:
            return super().draw(recipe)
        draw, made, text = self._of_decoder(recipe) if self._stateful.is_decoder else self._of_stream(recipe)
        given = {name for name, hint in self.hints.items() if hint.value is not None or hint.range is not None}
        state = {each.input: made[each.input] for each in self._stateful.carried if each.input in made.keys() - given}
        described = {name: f"{value.dtype.name}{list(value.shape)}, {text}" for name, value in state.items()}
        return Draw(draw.inputs | {name: made[name] for name in made.keys() - given}, draw.described | described)

    def _of_stream(self, recipe: Recipe) -> tuple[Draw, Values, str]:
        draw = super().draw(recipe)
        if not recipe.seed:
            return draw, _zero_state(self, self._stateful, draw.inputs), "the first state"
        loop = Loop(self._stateful, state=_zero_state(self, self._stateful, draw.inputs))
        for number in range(_EARLIER_CHUNKS):
            loop.step(self._run, super().draw(replace(recipe, seed=_CHUNK_SEEDS + number)).inputs)
        return draw, loop.state, f"the state after {_EARLIER_CHUNKS} chunks"

    def _of_decoder(self, recipe: Recipe) -> tuple[Draw, Values, str]:
        stateful, scale = self._stateful, recipe.scale
        if stateful.context:
            new = min(scale.new or scale.length, stateful.context)
            scale = replace(scale, new=new, past=min(scale.past, stateful.context - new))
        if stateful.first != stateful.model or stateful.one_token:
            scale = replace(scale, new=1)
        shapes = self.sizes(scale).shapes
        batch, new = shapes[stateful.tokens][:2]
        past = next(shapes[each.input][each.grows] for each in stateful.carried if each.grows is not None)
        stateful.require_room(batch, past + new, self._free_bytes, max(past, new))
        draw = super().draw(replace(recipe, scale=scale))
        if not past and stateful.first != stateful.model:
            return draw, {}, ""
        loop, random = Loop(stateful, draw.inputs), np.random.RandomState(_CHUNK_SEEDS + recipe.seed)
        earlier = random.randint(stateful.vocabulary or 2, size=(batch, past))
        if past:
            for tokens in np.split(earlier, past if stateful.one_token else 1, axis=1):
                loop.step(self._run, tokens)
        made = loop.feeds(np.zeros((batch, new), np.int64))
        del made[stateful.tokens]
        return draw, made, f"the cache after {past} tokens" if past else "the first cache"


def chunks(drawer: Drawer, stateful: Stateful, count: int, batch: int = 1) -> Iterator[Values]:
    """Yield the inputs for successive calls to a streaming model, each with the first state."""
    for number in range(count):
        inputs = drawer.draw(Recipe(_CHUNK_SEEDS + 2 * number, Style.SIGNED, Scale(batch), fitted=True)).inputs
        yield inputs | _zero_state(drawer, stateful, inputs)


def _zero_state(drawer: Drawer, stateful: Stateful, inputs: Values) -> dict[str, Any]:
    """Make a first state that suits a chunk. A batch axis whose name no other input has follows their first axis."""
    state = {each.input: each for each in stateful.carried}
    others = [port for port in drawer.ports if port.name not in state and np.ndim(inputs[port.name])]
    named = {name for port in others for name in labels(port.type) if name} | set(drawer.dims)
    zeros = {}
    for port in (port for port in drawer.ports if port.name in state):
        carried, shape = state[port.name], inputs[port.name].shape
        batch = shape[carried.batch_axis] if carried.batch_axis is not None else 1
        if others and carried.batch_axis is not None:
            name = labels(port.type)[carried.batch_axis]
            if name not in named and port.name not in drawer.hints:
                batch = len(inputs[others[0].name])
        zeros[port.name] = np.zeros(replace(carried, dims=shape).shape(batch, 0), carried.dtype)
    return zeros
