"""Runs a function on several ranks, over gloo on loopback."""

import os
import socket
from concurrent.futures import ProcessPoolExecutor
from datetime import timedelta
from multiprocessing import get_context
from tempfile import TemporaryDirectory

from torch import distributed

from ringfence.graph.ranks import Ranks


def on_ranks(count, function, *arguments):
    """What `function(ranks, *arguments)` returned on each rank."""
    context = get_context("forkserver")
    context.set_forkserver_preload(["training.launch", "torch._dynamo"])  # Imported once, not by every rank.
    with TemporaryDirectory() as scratch, ProcessPoolExecutor(count, context) as pool:
        calls = [
            pool.submit(_join, scratch, Ranks(rank, count), function, arguments) for rank in range(count)
        ]
        return [call.result() for call in calls]


def _join(scratch, ranks, function, arguments):
    os.environ["GLOO_SOCKET_IFNAME"] = socket.if_indextoname(1)
    store = f"file://{scratch}/rendezvous"
    distributed.init_process_group("gloo", store, timedelta(minutes=2), ranks.count, ranks.rank)
    try:
        return function(ranks, *arguments)
    finally:
        if distributed.is_initialized():
            distributed.destroy_process_group()
