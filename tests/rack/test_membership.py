"""Which node differs from the rest of its job."""

from pytest_gdrcopy.rack.membership import Member, other_channel, other_clique, other_driver, other_node_list
from pytest_gdrcopy.results.facts import FabricFacts, GpuFacts, ImexFacts, NodeFacts


def member(name, cliques=(7, 7), channels=(0,), node_list=("a", "b"), driver="580.1"):
    gpus = [GpuFacts(at, fabric=clique and FabricFacts("complete", "c1", clique)) for at, clique in enumerate(cliques)]
    imex = ImexFacts(channels=list(channels), node_list=node_list and list(node_list)) if any(cliques) else None
    return Member.of(NodeFacts(name, gpus=gpus, imex=imex, nvidia_driver=driver))


def odd(check, *members):
    return {own.node: said for own in members if (said := check(own, members))}


def test_one_gpu_in_another_clique_is_named():
    assert odd(other_clique, member("a"), member("b", cliques=(7, 8))) == {
        "b": "gpu1: clique 8 of cluster c1; of the job's GPUs, "
        "3 are in clique 7 of cluster c1, 1 is in clique 8 of cluster c1"
    }


def test_nodes_with_no_fabric_fail_beside_one_that_has_it():
    assert odd(other_clique, member("a"), member("b", (None, None)), member("c", (None, None))).keys() == {"b", "c"}


def test_in_a_tie_every_node_fails():
    assert odd(other_clique, member("a"), member("b", cliques=(8, 8))).keys() == {"a", "b"}
    assert odd(other_clique, member("a", (7, 8)), member("b", (7, 8))).keys() == {"a", "b"}
    assert odd(other_driver, member("a"), member("b", driver="570.1")).keys() == {"a", "b"}


def test_one_common_channel_is_enough():
    assert odd(other_channel, member("a", channels=(0, 5)), member("b", channels=(5,))) == {}
    assert odd(other_channel, member("a"), member("b", channels=(5,)), member("c", channels=(5,))).keys() == {"a"}


def test_a_node_list_must_have_the_same_order_and_an_unread_one_is_not_judged():
    members = member("a"), member("b"), member("c", node_list=("b", "a")), member("d", node_list=None)
    assert odd(other_node_list, *members) == {
        "c": "against the list of 2 other nodes, it has the same addresses in another order"
    }


def test_a_node_has_one_vote_however_many_ranks_it_has():
    members = *[member("a", driver="570.1")] * 4, member("b"), member("c")
    assert odd(other_driver, *members).keys() == {"a"}
