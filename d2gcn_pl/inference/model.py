"""A trained model, with data frames in and out."""

import copy
import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from d2gcn_pl.class_paths import reading_checkpoint
from d2gcn_pl.data.sources import Source, load_graph
from d2gcn_pl.data.splits import SplitOptions
from d2gcn_pl.errors import InputError
from d2gcn_pl.graph import Graph
from d2gcn_pl.inference.checkpoint import load_weights, own_graph, read_checkpoint, stored_settings
from d2gcn_pl.inference.compatibility import check_graph, is_same_code, label_inputs
from d2gcn_pl.inference.export import export_program, program_inputs
from d2gcn_pl.inference.predictor import Predictor
from d2gcn_pl.inference.provenance import Provenance
from d2gcn_pl.loading.batches import Batches
from d2gcn_pl.migrations import FORMAT_KEY
from d2gcn_pl.negatives import Sampler
from d2gcn_pl.negatives.spec import from_spec, named_again
from d2gcn_pl.nn.means import NegativeMeans
from d2gcn_pl.ranks import Ranks
from d2gcn_pl.tasks import TASKS
from d2gcn_pl.tasks.fitted import Fitted

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa

    from d2gcn_pl.inference.explain.replay import Subject
    from d2gcn_pl.inference.serving.server import Server
    from d2gcn_pl.inference.table import PredictionTable

_TRUE = {"64-true": torch.float64, "bf16-true": torch.bfloat16, "16-true": torch.float16}


class Model:
    """A trained model, as :func:`~d2gcn_pl.fit` and :func:`~d2gcn_pl.load` return it.

    Attributes:
        metrics: what the run's ``metrics.json`` holds. It is empty for any checkpoint other than a
            run's ``best.ckpt``.
        task: ``classes``, ``multilabel`` or ``regression``.
        class_names: the classes or labels, in the order of the probabilities.
        settings: the :class:`~d2gcn_pl.ModelSettings` that it was trained with.
        network: the ``torch.nn`` module.
        folder: the run's folder, if there is one.
        data_settings: the arguments of :class:`~d2gcn_pl.GraphDataModule` by which it reads graphs.
    """

    def __init__(
        self,
        predictor: Predictor,
        provenance: Provenance,
        data: Mapping[str, Any],
        precision: str,
        metrics: dict[str, float],
        folder: Path | None,
        graph: Graph | None = None,
    ) -> None:
        self.metrics, self.folder = metrics, folder
        self.class_names, self.settings = provenance.class_names, predictor.task.settings
        self.network, self.task = predictor.network, predictor.task.name
        self._predictor, self._provenance, self._precision = predictor, provenance, precision
        self.data_settings, self._graph = data, graph

    @property
    def graph(self) -> Graph:
        """The graph that the model is used on, unless a call gives another."""
        return self._read(None)

    def with_data(self, settings: Mapping[str, Any]) -> "Model":
        """The same model with other :attr:`data_settings`, such as ``graph`` or ``batch_size``."""
        model = copy.copy(self)
        model.data_settings, model._graph = {**self.data_settings, **settings}, None
        if settings.get("graph") is not None:
            model._graph = model._read(settings["graph"])
        return model

    def predict(
        self,
        graph: Any = None,
        nodes: Iterable[Any] | None = None,
        *,
        top: int | None = None,
        rank_by: str | None = None,
        coverage: float | None = None,
    ) -> "pd.DataFrame":
        """A row for each node, with the columns that the ``predict`` command writes.

        Args:
            graph: anything that :func:`~d2gcn_pl.fit` takes. The default is the model's own graph.
            nodes: the ids of the nodes to return, in that order. The default is all. Ids are text,
                so ``7`` and ``"7"`` are the same node. Only what they reach is computed.
            top: return only this many nodes, the riskiest first.
            rank_by: the column that ``top`` sorts by, such as ``p_<class>`` or ``disagreement``.
                The default is the probability of the rarer of two classes, or the predicted number.
            coverage: add a set of labels, or an interval, that holds the truth with this
                probability.
        """
        _, chunks = self._predictions(graph, nodes, top, rank_by, coverage)
        return _frame(chunks)

    def predict_new(
        self,
        nodes: "pd.DataFrame",
        edges: "pd.DataFrame | None" = None,
        *,
        coverage: float | None = None,
    ) -> "pd.DataFrame":
        """A row for each new node, as :meth:`predict` would give on the joined graph.

        The nodes join the model's graph for this call only. Any number of threads may call this.

        Args:
            nodes: a row for each new node, with its id and the columns that the model was trained
                on. A label is never an input here.
            edges: their edges, with the columns that the graph's have. Each joins a new node to an
                old one or to another new one.
            coverage: as for :meth:`predict`.
        """
        from d2gcn_pl.data.additions.frames import read_addition
        from d2gcn_pl.inference.table import PredictionTable

        server, options = self._server, Source.from_settings(self.data_settings).files
        addition = read_addition(server.graph, nodes, edges, options)
        task, targets, rows = self._predictor.task, addition.nodes.target_nodes, addition.order
        table = PredictionTable(addition.nodes, task, self._provenance, coverage=coverage)
        table.rows = rows if targets is None else rows[targets.numpy()[rows]]
        return _frame(table.chunks(server.outputs_of_new(addition)))

    def warm_up(self) -> None:
        """Make the passes over the model's graph that would otherwise delay some later call."""
        self._server.warm_up()

    def explain(
        self,
        nodes: Iterable[Any],
        graph: Any = None,
        *,
        label: str | None = None,
        top: int = 5,
        picture: str | Path | None = None,
    ) -> "pd.DataFrame":
        """The reasons for and against each node's prediction, as the ``explain`` command writes.

        Args:
            nodes: the ids of the nodes to explain.
            graph: as for :meth:`predict`.
            label: the class or label to explain. The default is each one that is predicted.
            top: the most reasons of each kind for the prediction, and the most against it.
            picture: a ``.png`` or ``.svg`` file in which to draw the first 20 explanations.
        """
        from d2gcn_pl.inference.explain.table import reasons_table  # Captum loads slowly

        with self._subject(graph) as subject:
            return reasons_table(subject, nodes, label, top, picture).to_pandas()

    def rank_columns(self, graph: Any = None, *, top: int = 20) -> "pd.DataFrame":
        """The ``top`` columns, and words, by how far predictions move without each."""
        from d2gcn_pl.inference.explain.table import ranking_table

        with self._subject(graph) as subject:
            return ranking_table(subject, top).to_pandas()

    def export(self, graph: Any = None) -> torch.export.ExportedProgram:
        """The model as a ``torch.export`` program, for graphs of any numbers of nodes and edges.

        It takes the keyword arguments that :meth:`tensors` gives, and needs only torch to run.

        Args:
            graph: as for :meth:`predict`. It shows whether the program takes edge weights.
        """
        batches = self._batches(graph)
        self._predictor.require_means(batches, self._provenance)
        return export_program(self._predictor, batches)

    def tensors(self, graph: Any = None) -> dict[str, torch.Tensor]:
        """A graph, encoded as in training, as the arguments of the program of :meth:`export`."""
        inputs = program_inputs(self._predictor, self._batches(graph))
        return inputs | {"x": inputs["x"].to_dense().float()}

    @contextmanager
    def _subject(self, graph: Any) -> Iterator["Subject"]:
        from d2gcn_pl.inference.explain.replay import Subject

        with torch.inference_mode(False), self._predictor.evaluating():
            batches = self._batches(graph)
            self._predictor.require_means(batches, self._provenance)
            yield Subject(self._predictor, batches, self._provenance)

    def _predictions(
        self,
        graph: Any,
        nodes: Iterable[Any] | None,
        top: int | None,
        rank_by: str | None,
        coverage: float | None,
        with_embeddings: bool = False,
    ) -> tuple["PredictionTable", Iterator["pa.Table"]]:
        from d2gcn_pl.inference.table import PredictionTable

        server, task = self._server if graph is None else self._serve(graph), self._predictor.task
        table = PredictionTable(server.graph, task, self._provenance, nodes, top, rank_by, coverage)
        if nodes is not None and not with_embeddings:
            return table, table.chunks(server.outputs(table.rows), only_rows=True)
        found = server.everything()
        return table, table.chunks(
            found["outputs"], found["embeddings"] if with_embeddings else None
        )

    @cached_property
    def _server(self) -> "Server":
        return self._serve(None)

    def _serve(self, graph: Any) -> "Server":
        from d2gcn_pl.inference.serving.server import Server  # training need not load pyarrow

        return Server(self._predictor, self._provenance, self._batches(graph), self._precision)

    def __getstate__(self) -> dict[str, Any]:
        """A copy keeps nothing that it can read or compute again."""
        return {k: value for k, value in vars(self).items() if k not in ("_server", "_own_graph")}

    def _batches(self, graph: Any) -> Batches:
        data, known, read = self.data_settings, self._provenance, self._read(graph)
        check_graph(read, self.settings, self.task, known, uses_labels=False)
        # A sampler may keep state, and calls on other graphs may be running in other threads.
        sampler = copy.copy(data["negatives"]) if self.network.uses_negatives else None
        ranks = Ranks(device=self._predictor.means.values.device)
        shown = label_inputs(read, self.network, self.task, known)
        options = data["seed"], 1, data["per_layer"], data["batch_size"] is not None, ranks
        return Batches(read, sampler, *options, shown)

    def _read(self, graph: Any) -> Graph:
        schema, needs_edges = self._provenance.schema, self.network.uses_edges
        if graph is not None:
            source = Source.from_settings({**self.data_settings, "graph": graph})
            if source.split != SplitOptions():
                with suppress(InputError):  # as another graph need not have the model's split
                    return load_graph(source, schema, needs_edges)
            return load_graph(replace(source, split=SplitOptions()), schema, needs_edges)
        return self._own_graph if self._graph is None else self._graph

    @cached_property
    def _own_graph(self) -> Graph:
        """It is read once, so that predictions, reasons and exports are all of the same graph."""
        remedy = "graph= or, for predict_new, fit on files and keep them where they are"
        graph = own_graph(self.data_settings, remedy)
        source = Source.from_settings({**self.data_settings, "graph": graph})
        return load_graph(source, self._provenance.schema, self.network.uses_edges)


def _frame(chunks: Iterable["pa.Table"]) -> "pd.DataFrame":
    import pyarrow as pa

    return pa.concat_tables(chunks).to_pandas(use_threads=False)


def load(path: str | Path, network: Any = None, negatives: Any = None) -> Model:
    """Open a trained model. It runs on a CUDA device if there is one.

    A checkpoint alone never imports code. If the model has a network or a sampler of your own, name
    it again here.

    Args:
        path: a run's folder, or a checkpoint.
        network: the class of that network, its class path, or an instance to load the weights into.
        negatives: the class of that sampler, its class path, or an instance.
    """
    path = Path(path).expanduser()
    file = path / "checkpoints" / "best.ckpt" if path.is_dir() else path
    checkpoint = read_checkpoint(file)
    own, data = checkpoint[FORMAT_KEY], dict(checkpoint["datamodule_hyper_parameters"])
    settings = stored_settings(checkpoint, network)
    given = {"network": network, "negatives": negatives}
    with reading_checkpoint([name for name, value in given.items() if value is not None]):
        built = settings.build_network()
        spec = named_again(data["negatives"], negatives)
        data["negatives"] = spec if spec is None or isinstance(spec, Sampler) else from_spec(spec)
    means, fitted = NegativeMeans(built.mean_widths), Fitted()
    parts = nn.ModuleDict({"model": built, "means": means, "fitted": fitted})
    parts.to(dtype=_TRUE.get(own["precision"]))
    load_weights(parts, checkpoint)
    is_same_code(own["network_digest"], built)
    parts.eval().to("cuda" if torch.cuda.is_available() else "cpu")
    folder = file.parent.parent if (file.parent.parent / "config.yaml").is_file() else None
    reported = folder / "metrics.json" if folder and file.name == "best.ckpt" else None
    metrics = json.loads(reported.read_bytes()) if reported and reported.exists() else {}
    predictor = Predictor(built, means, TASKS[own["task"]](settings, fitted))
    provenance = Provenance.from_state(own["provenance"])
    return Model(predictor, provenance, data, own["precision"], metrics, folder)
