import pytest
from toys import toy_base_model, toy_dialogues

from dialaug.cluster import session
from dialaug.corpus.run_folder import RunFolder
from dialaug.order import place_order
from dialaug.plan import Plan
from dialaug.progress import Observer
from dialaug.recipe import Facts, defaults


@pytest.mark.parametrize(("spelling", "chosen"), [(str, True), (str.upper, False)])
def test_the_default_base_model_is_passed_over_if_its_vocabulary_does_not_fit(tmp_path, monkeypatch, spelling, chosen):
    monkeypatch.setattr(defaults, "DEFAULT_BASE", str(toy_base_model(tmp_path / "base")))
    corpus = [[spelling(f"Do you like {turn}") for turn in turns] for turns in toy_dialogues(50)]
    sources = {"corpus": corpus, "valid": None, "test": None}
    plan = Plan(place_order(sources, RunFolder(tmp_path / "run"), {}, None, None, tmp_path), Observer())
    assert bool(plan.fit(Facts())["recipe"]["base_model"]) == chosen


def test_workers_are_no_more_than_the_memory_holds_unless_asked_for(monkeypatch):
    monkeypatch.setattr(session.torch.cuda, "device_count", lambda: 0)
    monkeypatch.setattr(session, "get_num_cpus", lambda **_: 16)
    monkeypatch.setattr(session, "get_system_memory", lambda: 8 * 2**30)
    assert (session.Cluster.local(None).workers, session.Cluster.local(16).workers) == (4, 16)
