from command_line import as_json, invoke
from networks import Network


def test_a_profile_says_what_was_not_tuned_or_fused_and_why(tmp_path):
    net = Network(0, (1, 32, 32, 8))
    product = net.conv("x", (1, 1), 8)
    net.add("BatchMatMulV2", net.add("Relu", product, name="relu"), product, adj_y=True, name="y")
    command = ("run", net.write(tmp_path), "--random", "--profile")
    missed = as_json(*command)["profile"]["missed"]
    assert {row["reason"]: row["nodes"] for row in missed} == {
        "not tuned: its weights are not constant": ["y"],
        "not fused: its input is also fetched, or used elsewhere": ["relu"],
    }
    assert "not tuned: its weights are not constant" in invoke(*command).stdout
    assert as_json(*command, "--no-optimize")["profile"]["missed"] == []
