import asyncio

from hypothesis import given
from hypothesis import strategies as st

from retinue.config.settings import Concurrency
from retinue.runs.scheduler import Scheduler
from retinue.specs.ordering import task_order

CAPS = {"p/a": 1, "p/b": 2, "q/c": 9}


@given(st.integers(1, 4), st.lists(st.sampled_from(list(CAPS)) | st.integers(0, 20), max_size=40))
def test_the_scheduler_agrees_with_a_plain_queue(cap, steps):
    """A name asks for a slot. A number ends that request, whether it waits or runs."""

    async def main():
        scheduler = Scheduler(cap, Concurrency(models=CAPS))
        tasks = {}
        holding = set()
        models = {}
        waiting = []
        running = set()

        async def hold(number):
            lane = scheduler.lane(models[number])
            await scheduler.acquire(lane)
            holding.add(number)
            try:
                await asyncio.Future()
            finally:
                holding.remove(number)
                scheduler.release(lane)

        for number, step in enumerate(steps):
            if isinstance(step, str):
                models[number] = step
                waiting.append(number)
                tasks[number] = asyncio.create_task(hold(number))
            elif step in tasks:
                tasks[step].cancel()
                waiting = [n for n in waiting if n != step]
                running = running - {step}
            for each in list(waiting):
                if len(running) < cap and sum(models[n] == models[each] for n in running) < CAPS[models[each]]:
                    waiting.remove(each)
                    running.add(each)
            for _ in range(3):
                await asyncio.sleep(0)
            assert holding == running
            assert scheduler.running == len(running)

    asyncio.run(main())


@given(st.permutations(range(8)), st.data())
def test_task_order_is_the_earliest_that_respects_dependencies(names, data):
    needs = {str(n): [str(m) for m in range(n) if data.draw(st.booleans())] for n in names}
    done = []
    for name in task_order(needs):
        assert name == next(n for n in needs if n not in done and set(needs[n]) <= set(done))
        done.append(name)
    assert len(done) == len(needs)
