import re
from dataclasses import replace

import numpy as np

from model_registry.registry import Registry
from ringfence.graph.build import write_graph
from ringfence.graph.schema import Column
from tests.fits import quick, with_split
from tests.graphs import plain_graph
from training.run import train


def test_a_run_registers_its_settings_figures_and_a_report_in_which_names_stay_text(tmp_path):
    contents = with_split(plain_graph())
    columns = tuple(Column(f"<script>{n}") for n in range(3))
    graph = write_graph(replace(contents, schema=replace(contents.schema, columns=columns)), tmp_path / "<i>")
    run = train(graph, quick("blend"), split="s", device="cpu")

    (version,) = Registry().versions()
    assert (version.params["forest.trees"], version.params["graph"]) == ("5", graph.id)
    for name in ("auroc", "auprc", "macro_f1", "ece"):
        assert version.metrics[f"test_{name}"] == run.metrics[f"test_{name}"]
    assert "log/supervised_loss" in version.metrics
    assert [page.read_text("utf-8") for page in tmp_path.rglob("report.html")] == [run.report]
    assert "&lt;script&gt;" in run.report
    assert not re.search(r'<script|<i>|src=|href="[^#]', run.report)
    assert run.report.count("<svg") == 6


def test_a_run_with_no_labels_to_spare_says_that_it_is_not_calibrated(tmp_path):
    labels = (np.arange(200) == 0).astype(np.int16)
    run = train(write_graph(replace(plain_graph(), labels=labels), tmp_path / "graph"), quick())
    assert "not calibrated" in run.summary()
    assert "not calibrated" in run.report
