"""A neat-python population, configured as near to `ec.NEAT()` as its settings allow."""

import tempfile
from pathlib import Path

import neat


def _number(name, spread):
    values = {"init_mean": 0, "init_stdev": spread, "min_value": -30, "max_value": 30}
    values |= {"mutate_rate": 0.8, "mutate_power": 0.5, "replace_rate": 0.01}
    return {f"{name}_{key}": value for key, value in values.items()}


def population(size, inputs, outputs, seed, **genome_settings):
    fixed = {"response_init_mean": 1, "response_mutate_rate": 0, "response_replace_rate": 0}
    genome = {
        "num_inputs": inputs, "num_outputs": outputs, "num_hidden": 0,
        "feed_forward": True, "initial_connection": "full_direct",
        "activation_default": "tanh", "activation_options": "tanh", "activation_mutate_rate": 0,
        "aggregation_default": "sum", "aggregation_options": "sum", "aggregation_mutate_rate": 0,
        "enabled_default": True, "enabled_mutate_rate": 0.002,
        "compatibility_disjoint_coefficient": 1, "compatibility_weight_coefficient": 0.5,
        "conn_add_prob": 0.3, "conn_delete_prob": 0.05, "node_add_prob": 0.1, "node_delete_prob": 0.03,
        **_number("weight", 1), **_number("bias", 1), **_number("response", 0), **fixed, **genome_settings,
    }  # fmt: skip
    sections = {
        "NEAT": {
            "pop_size": size, "fitness_criterion": "max", "fitness_threshold": 0,
            "no_fitness_termination": True, "reset_on_extinction": True,
        },
        "DefaultGenome": genome,
        "DefaultSpeciesSet": {"compatibility_threshold": 2},
        "DefaultStagnation": {"species_fitness_func": "max", "max_stagnation": 15, "species_elitism": 2},
        "DefaultReproduction": {"elitism": 1, "survival_threshold": 0.2, "min_species_size": 1},
    }  # fmt: skip
    text = "".join(
        f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in settings.items())
        for section, settings in sections.items()
    )
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "neat.ini")
        path.write_text(text)
        kinds = neat.DefaultGenome, neat.DefaultReproduction, neat.DefaultSpeciesSet, neat.DefaultStagnation
        return neat.Population(neat.Config(*kinds, str(path)), seed=seed)
