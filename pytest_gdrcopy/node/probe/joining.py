"""From what was found on each GPU to the facts of the node."""

from dataclasses import replace

from pytest_gdrcopy.results.facts import NodeFacts


def join_trials(node: NodeFacts, trials: list[NodeFacts]) -> None:
    """Each trial started from the node's facts, with one of its GPUs."""
    furthest = max(trials, key=lambda trial: (len(trial.flavors), trial.library is not None))
    node.library, node.driver, node.flavors = furthest.library, furthest.driver, furthest.flavors
    node.gpus = [trial.gpus[0] for trial in trials]
    for trial in trials:
        node.unread |= trial.unread
        node.problems += [problem for problem in trial.problems if problem not in node.problems]


def settle_flavors(node: NodeFacts) -> None:
    """The node's flavors are those of the first GPU that could be tried. A GPU keeps only ones that differ."""
    found = [flavor for gpu in node.gpus for flavor in gpu.flavors]
    found.sort(key=lambda flavor: flavor.mapping_mode is None)
    node.flavors = [next((own for own in found if own.backend == each.backend), each) for each in node.flavors]
    for flavor in (*found, *node.flavors) if node.simulated else ():
        flavor.name = f"{node.simulation}.{flavor.backend}" if node.flavors[1:] else f"{node.simulation}"
    for gpu in node.gpus:
        own = {flavor.backend: flavor for flavor in gpu.flavors}
        gpu.flavors = []
        for usual in node.flavors:
            flavor = own.get(usual.backend, usual)
            # The mode is the driver's, so it also holds where the experiment was cut short.
            gpu.flavors.append(replace(flavor, mapping_mode=flavor.mapping_mode or usual.mapping_mode))
        if gpu.flavors == node.flavors:
            gpu.flavors = []
