import fcntl
import random
import signal
import time

import pytest

from support.driver import KILLED
from support.lab import POWER_CUT, WAITS, wait_for
from support.steps import STEPS, reach


@pytest.mark.sample(4)
@pytest.mark.parametrize("name", STEPS)
def test_kill_at_every_durable_step(lab, sampled, name):
    step = reach(lab, name)
    lab.save()
    steps = step.start(count_steps="\0").wait().stderr.count("\0")
    assert steps >= 3
    for number in sampled(range(steps), 1):
        print(f"step {number} of {steps}")
        lab.rewind()
        step.start(kill_at_step=number).wait(KILLED)
        step.finish()


@pytest.mark.sample(2)
@pytest.mark.parametrize(
    ("name", "kills"),
    {"seal": 30, "seal and remove": 40, "freeze": 30, "look": 60, "release": 20, "migration": 20}.items(),
)
def test_kill_at_random_moments(lab, sampled, name, kills):
    step, chance = reach(lab, name), random.Random(name)
    lab.save()
    began = time.monotonic()
    step.start().wait()
    span = time.monotonic() - began
    for _ in sampled(range(kills), 1):
        while True:  # a command that ended first was not killed, and does not count
            lab.rewind()
            running = step.start()
            time.sleep(chance.uniform(0, span))
            running.send(signal.SIGKILL)
            if running.wait(None).code == KILLED:
                break
            span *= 0.9
        step.finish()


@pytest.mark.long
def test_kill_during_the_tidying_after_a_kill(lab, sampled):
    step = reach(lab, "look")
    dies = (
        "import os; from ledger.execution import probe, process; probe.prove = lambda *_: None; "
        "process.run = lambda *_, **__: os.kill(os.getpid(), 9)"
    )
    step.start(before=POWER_CUT + dies).wait(KILLED)
    assert lab.readable_secrets()
    lab.save()
    for number in sampled(range(lab("status", count_steps="\0").stderr.count("\0")), 2):
        lab.rewind()
        lab("status", kill_at_step=number, code=KILLED)
        step.finish()


@pytest.mark.sample(1)
@pytest.mark.parametrize("sandbox", ["--sandbox", "--no-sandbox"])
@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "kill -9"])
def test_stopping_a_look_stops_the_models_children(lab, sandbox, sent):
    # The child leaves the model's session, and holds a lock for as long as it lives.
    child = (
        "import fcntl\nif os.fork(): os.wait()\nos.setsid(); held = open(inputs + '/held', 'w'); fcntl.flock(held, 2)"
    )
    lab.sealed().freeze(child + WAITS)
    running = lab.start("look", sandbox)
    with (lab.started() / "held").open() as held:

        def is_free():
            try:
                fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                return False
            return True

        assert not is_free()
        running.send(sent)
        running.wait(KILLED if sent == signal.SIGKILL else 130)
        wait_for(is_free)
    wait_for(lambda: not list(lab.scratch.iterdir()))  # with no further command
    lab("status")
    assert lab.kinds()[-2:] == ["look", "failure"] and lab.readable_secrets() == []
