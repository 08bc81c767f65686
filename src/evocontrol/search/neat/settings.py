"""NEAT's settings."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from evocontrol.controllers.network import Network
from evocontrol.controllers.networks.genomes import MAX_GENOMES
from evocontrol.controllers.networks.space import NetworkSpace
from evocontrol.controllers.networks.wiring import Wiring
from evocontrol.errors import InputError, interval, positive, whole
from evocontrol.model.fixed import settle
from evocontrol.search.base import Search, check_batch
from evocontrol.search.neat.searcher import NEATSearcher

STRUCTURAL = ("add_link", "add_node", "toggle_link", "remove_link", "remove_node", "change_activation")
_SHARES = (
    *STRUCTURAL, "survival", "crossover", "interspecies", "blend", "stay_disabled", "initial_links",
    "mutate_weights", "mutate_crossed", "relative_steps", "replace_weight", "recurrent_share",
)  # fmt: skip
_COUNTS = {  # the least and the most
    "population": (2, MAX_GENOMES), "stagnation": (1, None), "protected_species": (1, None),
    "elitism": (0, MAX_GENOMES), "elite_species_size": (1, None), "initial_hidden": (0, 1000),
}  # fmt: skip


@dataclass(frozen=True)
class NEAT(Search):
    """Grows networks from the simplest ones, sheltering new structure in species. docs/neat.md has the details."""

    grows = Network
    population: int = 150
    _: KW_ONLY
    # Species. With a number of them, the threshold adapts to keep that many; with None it is fixed.
    species: int | None = 12
    threshold: float = 1.5
    unmatched_distance: float = 1.0
    weight_distance: float = 0.4
    stagnation: int = 15
    protected_species: int = 2
    restart: int | None = 20
    # Selection
    pressure: float = 4.0
    survival: float = 0.2
    elitism: int = 1
    elite_species_size: int = 5
    # Crossover
    crossover: float = 0.75
    interspecies: float = 0.001
    blend: float = 0.9
    stay_disabled: float = 0.75
    # The first networks
    initial_hidden: int = 0
    initial_links: float = 1.0
    # Weights and biases
    initial_weight: float = 1.0
    mutate_weights: float = 0.8
    mutate_crossed: float = 0.25
    weight_step: tuple[float, float] = (0.02, 1.5)
    relative_steps: float = 0.5
    replace_weight: float = 0.01
    weight_limit: float = 30.0
    output_bias_scale: float = 0.1
    derivative_scale: float = 5.0
    # The chances of the changes of structure, of which a child gets one at most
    add_link: float = 0.5
    add_node: float = 0.08
    toggle_link: float = 0.01
    remove_link: float = 0.03
    remove_node: float = 0.02
    change_activation: float = 0.05
    recurrent_share: float = 0.7

    def __post_init__(self) -> None:
        checked: dict[str, Any] = {
            name: whole(getattr(self, name), f"NEAT's {name}", *limits) for name, limits in _COUNTS.items()
        }
        for name in ("species", "restart"):
            if getattr(self, name) is not None:
                checked[name] = whole(getattr(self, name), f"NEAT's {name}")
        for name in ("threshold", "initial_weight", "weight_limit", "survival"):
            checked[name] = positive(getattr(self, name), f"NEAT's {name}")
        for name in (
            "unmatched_distance",
            "weight_distance",
            "pressure",
            "output_bias_scale",
            "derivative_scale",
            *_SHARES,
        ):
            checked[name] = positive(getattr(self, name), f"NEAT's {name}", or_zero=True)
            if name in _SHARES and checked[name] > 1:
                raise InputError(f"NEAT's {name} must be from 0 to 1, but is {checked[name]:g}.")
        checked["weight_step"] = interval(self.weight_step, "NEAT's weight_step")
        positive(checked["weight_step"][0], "The low end of NEAT's weight_step")
        if (total := sum(checked[name] for name in STRUCTURAL)) > 1 + 1e-9:
            raise InputError(
                f"NEAT's {', '.join(STRUCTURAL)} add up to {total:g}, but a child gets one such change at most. "
                "Scale them to add up to 1 or less."
            )
        settle(self, **checked)

    @classmethod
    def original(cls, **changes: Any) -> NEAT:
        """The settings of Stanley and Miikkulainen (2002), whose networks use the activation "steep_sigmoid"."""
        published = {
            "threshold": 3.0, "elite_species_size": 6, "mutate_crossed": 0.8, "replace_weight": 0.1,
            "add_link": 0.05, "add_node": 0.03,
        }  # fmt: skip
        absent = {
            "species": None, "restart": None, "blend": 0.0, "output_bias_scale": 1.0, "derivative_scale": 0.0,
            "relative_steps": 0.0, "toggle_link": 0.0, "remove_link": 0.0, "remove_node": 0.0,
        }  # fmt: skip
        unstated = {"pressure": 2.0, "initial_weight": 0.6, "weight_step": (0.1, 1.0)}
        return cls(**{**published, **absent, **unstated, **changes})

    def start(
        self,
        space: NetworkSpace,
        seed: int | np.random.SeedSequence = 0,
        *,
        start: np.ndarray | Wiring | None = None,
        noisy: bool = False,
    ) -> NEATSearcher:
        if not isinstance(space, NetworkSpace):
            raise InputError("NEAT grows networks. Use it with the family Network, or start it on a NetworkSpace.")
        if start is not None:
            start = space.genome(start) if isinstance(start, Wiring) else start
            if (count := len(space.program(start))) != 1:
                raise InputError(f"NEAT starts from one genome, but got {count}. Choose one row of the batch.")
        hidden = self.initial_hidden
        check_batch(self.population, 2 * ((space.inputs + 1) * (hidden + space.outputs) + hidden * space.outputs))
        return NEATSearcher(self, space, seed, start, noisy)
