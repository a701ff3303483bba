"""The schedule, against a simulated clock."""

import random
from dataclasses import replace
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from d2gcn_pl.runs.config import RunConfig
from d2gcn_pl.search.tuning.journal import Entry, ranked
from d2gcn_pl.search.tuning.problem import Problem
from d2gcn_pl.search.tuning.recipes import RIVALS, Recipe
from d2gcn_pl.search.tuning.schedule import Budget, next_step


def simulate(seconds, cost, nodes=500, seed=0, fails=(), earlier=()):
    """The trials of one worker. Each recipe needs up to ``cost`` seconds."""
    recipes = [Recipe(name, {"stack": "residual"}) for name in "abc"]
    problem = Problem(Path(), {"seed_everything": 0}, 0, "acc", nodes, Recipe("fit"), recipes)
    entries, left, draw = (
        list(earlier),
        seconds - sum(e.seconds for e in earlier),
        random.Random(seed),
    )
    while step := next_step(problem, entries, Budget(seconds, left, 1)):
        recipe = replace(step.recipe, name=f"v{len(entries)}") if step.base else step.recipe
        needs = cost * random.Random(recipe.name.partition(",")[0]).uniform(0.2, 1)
        entry = Entry(len(entries), recipe, step.seed, step.role, step.seconds, score=draw.random())
        entry.status = "out of time" if needs > step.seconds else "finished"
        entry.status = "failed" if recipe.name in fails else entry.status
        entry.seconds, entry.resolved = min(needs, step.seconds), {"stack": "mlp"} | recipe.model
        entries.append(entry)
        left -= entry.seconds
    return entries


@given(st.floats(30, 3600), st.floats(1, 5000), st.integers(0, 99))
def test_the_rivals_and_a_control_always_run_and_the_time_is_kept(seconds, cost, seed):
    entries = simulate(seconds, cost, seed=seed)
    assert [each.recipe for each in entries[1:6]] == list(RIVALS)
    assert sum(each.seconds for each in entries) <= seconds + 2.01  # each control gets a second
    runs = [(each.recipe.name, each.seed) for each in entries]
    assert len(set(runs)) == len(runs)
    controls = [each for each in entries if each.role == "control"]
    assert {each.recipe.edges for each in controls} == {True, False}
    for each in controls:
        assert not each.recipe.negatives
        assert (each.recipe.name.partition(", without")[0], each.seed) in runs


def test_the_number_of_validation_nodes_limits_the_variations():
    for nodes, expected in {99: 0, 150: 15}.items():
        roles = [each.role for each in simulate(1000, 1, nodes)]
        assert (roles.count("variation"), roles.count("recipe")) == (expected, 3)
        assert "repeat" in roles


def test_a_failing_recipe_is_tried_twice():
    assert [each.recipe.name for each in simulate(1000, 1, 50, fails=["b"])].count("b") == 2


def test_a_longer_search_repeats_what_ran_out_of_time_and_its_controls():
    short = simulate(8, 50, 50)
    assert short[0].status == "out of time"
    counted = [each for runs in ranked(simulate(5000, 50, 50, earlier=short)) for each in runs]
    assert {each.status for each in counted} == {"finished"}
    latest = {(each.recipe.name, each.seed): each.number for each in counted}
    assert latest["fit", 0] >= len(short)
    (edgeless,) = [each for each in counted if not each.recipe.edges]
    assert edgeless.number > latest[edgeless.recipe.name.partition(", without")[0], 0]


def test_no_recipe_is_deeper_than_a_mini_batch_allows():
    settings = {"data.graph": "synthetic", "data.batch_size": 64, "model.num_layers": 2}
    config = RunConfig.from_settings(settings)
    problem = Problem.of(config, config.make_data().graph, Path())
    for recipe in [problem.default, Recipe("no stack", {"ignore_noise": False}), *problem.recipes]:
        assert problem.config_of(recipe, 0, {}).model.num_layers <= 2


def test_the_control_without_edges_waits_until_the_leader_is_known():
    entries = simulate(1000, 1, 50)
    problem = Problem(Path(), {"seed_everything": 0}, 0, "acc", 50, Recipe("fit"), [])

    def wanted(status):
        known = [replace(entries[0], status=status), *entries[1:6]]
        while step := next_step(problem, known, Budget(9, 9, 2, trials=6)):
            known.append(Entry(len(known), step.recipe, step.seed, step.role))
        return [each for each in known if not each.recipe.edges]

    assert (len(wanted("running")), len(wanted("finished"))) == (0, 1)
