from stanch.collect.system.names import Namer


def test_an_actor_keeps_its_class_and_index_while_its_title_changes():
    namer = Namer()
    first = namer.name(["ray::Explorer.__init__"], namer.name(["ray::IDLE"], ""))
    second = namer.name(["ray::Explorer"], "")
    assert (first, second, namer.name(["ray::Shard.add()"], "")) == (
        "Explorer[0]",
        "Explorer[1]",
        "Shard[0]",
    )
    assert namer.name(["ray::Explorer.explore"], first) == first


def test_a_worker_of_tasks_goes_by_its_last_task():
    namer = Namer()
    assert namer.name(["ray::IDLE"], "") == "Ray worker"
    assert namer.name(["ray::IDLE"], namer.name(["ray::rollout"], "")) == "Ray task rollout"
