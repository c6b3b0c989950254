"""Every CPU case of PyTorch's own distributed_test that passes on Gloo must pass on Coterie."""

import pytest
import torch_cases

_NO_ARRIVAL = r"DEADLINE_EXCEEDED: ranks? [\d, ]+ did not arrive"
# These cases match the text of Gloo's errors. Each has Gloo's words, and a pattern of Coterie's.
# It must fail as it is, and pass when it expects Coterie's pattern instead.
GLOO_WORDING = {
    "test_barrier_timeout_full_group": ("Timed out", _NO_ARRIVAL),
    "test_barrier_timeout_global": ("Timed out", _NO_ARRIVAL),
    "test_barrier_timeout_group": ("Timed out", _NO_ARRIVAL),
    "test_monitored_barrier_failure_order": ("Rank 2", r"DEADLINE_EXCEEDED: .*\b2, 3, 4, 5, 6, 7"),
    "test_monitored_barrier_gloo": ("Rank 1 failed to pass", r"DEADLINE_EXCEEDED: .*ranks? \[?1\b"),
    "test_monitored_barrier_gloo_rank_0_timeout": ("Rank 0 timed out", "DEADLINE_EXCEEDED"),
    "test_monitored_barrier_gloo_subgroup": (
        "Rank 1 failed to pass",
        r"DEADLINE_EXCEEDED: .*ranks? \[?1\b",
    ),
    "test_monitored_barrier_wait_all_ranks": (
        "Ranks 1, 2, 3, 4, 5, 6, 7 failed to pass",
        r"DEADLINE_EXCEEDED: .*\b1, 2, 3, 4, 5, 6, 7",
    ),
}


def require_pass(outcome):
    if outcome.status != "passed":
        pytest.fail(f"on Coterie it {outcome.status}: {outcome.detail}", pytrace=False)


@pytest.mark.parametrize("name", torch_cases.NAMES)
def test_case(name, gloo_outcomes, pytestconfig):
    side = pytestconfig.getoption("--side")
    if side != "coterie":
        if name not in gloo_outcomes:
            control = torch_cases.run(name, "gloo")
            last_line = control.detail.strip().rpartition("\n")[2]
            gloo_outcomes[name] = f"{control.status}: {last_line}".removesuffix(": ")
        # If Gloo could not run at all, every case would be skipped and the suite would pass.
        assert name != "test_all_reduce_sum" or gloo_outcomes[name] == "passed"
        if gloo_outcomes[name] != "passed":
            pytest.skip(f"on Gloo it {gloo_outcomes[name]}")
    if side == "gloo":
        return

    outcome = torch_cases.run(name, "coterie")
    if outcome.status == "skipped" and side == "coterie":
        pytest.skip(outcome.detail)
    if name not in GLOO_WORDING:
        require_pass(outcome)
        return
    gloo_words, pattern = GLOO_WORDING[name]
    assert outcome.status == "failed", "take this case off the list of exceptions"
    require_pass(torch_cases.run(name, "coterie", pattern))
    pytest.skip(f"{name} expects Gloo's \"{gloo_words}\", and passes with Coterie's wording")


def test_every_exception_is_a_case():
    assert set(GLOO_WORDING) <= set(torch_cases.NAMES)
