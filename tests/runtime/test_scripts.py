"""Programs with no cells."""

import signal

import pytest

from durable_agent import Journal
from support.programs import run_script, start_script

pytestmark = pytest.mark.slow

TICKETS = "print([support.run(f'use send {n}').output for n in 'ab'])"


def test_each_prompt_is_a_new_run_after_a_script_that_finished(world):
    run_script(TICKETS)
    run_script(TICKETS)
    assert world.effects == ["send a", "send b"] * 2


def test_prompts_take_the_runs_of_a_script_that_was_killed(server, world):
    source = "print([support.run(p).output for p in ('use send a', 'use look b')])"
    world.die_in("look b")
    run_script(source, -signal.SIGKILL)
    (world.folder / "die look b").unlink()
    assert run_script(source) == ["['did send a', 'did look b']"]
    assert (server.count, world.effects) == (4, ["send a", "look b", "look b"])


def test_prompt_takes_the_run_that_the_last_script_left_waiting(server, world):
    [code] = run_script("print(support.run('use pay a').pending[0].code)")
    # It exits straight after the approval, and the call is given time to finish.
    run_script(f"support.run('use pay a').session.approve({code!r})")
    assert world.effects == ["pay a"]
    assert Journal().sessions[0].steps[2].status == "done"


def test_other_unfinished_run_goes_on_only_when_resumed_or_queued_behind(server, world):
    world.die_in("look a")
    run_script("support.run('use look a', session='talk')", -signal.SIGKILL)
    (world.folder / "die look a").unlink()
    run_script("support.run('something else')")
    assert world.effects == ["look a"]
    assert run_script("print(support.run('next', session='talk').output)") == ["heard next"]
    assert world.effects == ["look a", "look a"]


def test_exit_waits_for_a_hung_call_only_for_a_bounded_time(world):
    world.hold("send a")
    source = """
        from durable_agent._runtime.settings import this_process
        this_process.grace = 0.2
        support.start('use send a')
        while not Path('effects').exists():
            time.sleep(0.01)
    """
    run_script(source)
    [status] = run_script("print(Journal().resume()[0].steps[2].status)")
    assert (status, world.effects) == ("interrupted", ["send a"])


def test_ctrl_c_pauses_the_run_and_the_next_script_goes_on_with_it(server, world):
    world.hold("send a")
    source = """
        import signal
        signal.signal(signal.SIGINT, signal.default_int_handler)
        try:
            support.run('use send a')
        except KeyboardInterrupt:
            Path('hold send a').unlink()
    """
    with start_script(source) as script:
        world.reached("send a")
        script.send_signal(signal.SIGINT)
        script.communicate()
    assert Journal().sessions[0].runs[0].status == "paused"
    assert run_script("print(support.run('use send a').status)") == ["done"]
    assert (server.count, world.effects) == (2, ["send a"])


def test_child_of_multiprocessing_that_ends_does_not_count_as_killed(world):
    source = """
        import multiprocessing
        context = multiprocessing.get_context("fork")
        for _ in range(2):
            child = context.Process(target=support.run, args=["use send a"])
            child.start()
            child.join()
    """
    run_script(source)
    assert world.effects == ["send a"] * 2
