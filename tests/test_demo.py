import re
import runpy


def test_demo_reports_the_same_accuracy_as_scikit_learn(capsys):
    runpy.run_module("gramian", run_name="__main__")
    output = capsys.readouterr().out
    accuracies = re.findall(r"([\d.]+)% +([\d.]+)%", output)
    assert len(accuracies) == 2
    for ours, theirs in accuracies:
        assert float(ours) > 90
        assert abs(float(ours) - float(theirs)) < 0.5
    assert len(re.findall(r"ms +[\d.]+x", output)) == 4
