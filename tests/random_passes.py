"""Runs the graph passes that keep results, in a seeded order."""

import random

import wick

# They change results on purpose, or only report.
LEFT_OUT = {"add_lora", "narrow_linears", "prune", "quantize", "remove_asserts"}
LEFT_OUT |= {"cost", "precision", "profile", "shapes", "sparsity", "statistics"}


def after_random_passes(program, seed):
    """Returns the program from its file, and the passes. One may decline, but none
    may break the program.
    """
    pick = random.Random(seed)
    names = sorted(wick.list_passes().keys() - LEFT_OUT)
    done = []
    for name in pick.sample(names, len(names)) + pick.sample(names, 8):
        try:
            program = program.run_passes(name)
            done.append(name)
        except wick.Error as error:
            assert "broke the program" not in str(error), (done, name, error)
    program.save("random.wick")
    return wick.load("random.wick"), done
