"""The peer for serving speed: what FastAPI, redis-py and torch give when each request is scored on its own.

    python -m benchmarks.plain_service DATA REDIS_URL PORT

DATA holds nodes.parquet and edges.parquet. A request takes two round trips: one samples up to 32 neighbours
of each id, and one fetches every feature row. The weights are untrained, which leaves the time as it is.
GET /empty shows what FastAPI and uvicorn cost alone.
"""

from itertools import chain
from pathlib import Path

import numpy as np
import polars as pl
import redis
import redis.asyncio
import torch
import typer
import uvicorn
from fastapi import FastAPI
from pydantic import BaseModel

from benchmarks.plain_model import PlainBackbone

SAMPLE = 32
FEATURES, NEIGHBOURS = b"plain:features:", b"plain:neighbours:"


class Query(BaseModel):
    node_ids: list[str | int]


def fill(data: Path, url: str) -> int:
    """Store a string of float32 and a set of neighbours for each node, and return the number of features."""
    nodes = pl.read_parquet(data / "nodes.parquet")
    values = nodes.drop("id", "label").to_numpy().astype(np.float32)
    edges = pl.read_parquet(data / "edges.parquet", columns=["src", "dst"]).cast(pl.String)
    lists = pl.concat([edges, edges.select(src="dst", dst="src")]).group_by("src").agg("dst")
    with redis.Redis.from_url(url).pipeline(transaction=False) as pipeline:
        for node, row in zip(nodes["id"].cast(pl.String), values, strict=True):
            pipeline.set(FEATURES + node.encode(), row.tobytes())
        for node, neighbours in lists.iter_rows():
            pipeline.sadd(NEIGHBOURS + node.encode(), *neighbours)
        pipeline.execute()
    return values.shape[1]


def application(url: str, features: int) -> FastAPI:
    app, client, network = FastAPI(), redis.asyncio.Redis.from_url(url), PlainBackbone(features).eval()

    @app.post("/score")
    async def score(query: Query) -> dict[str, list[dict[str, str | float]]]:
        asked = [str(node).encode() for node in query.node_ids]
        pipeline = client.pipeline(transaction=False)
        for node in asked:
            pipeline.srandmember(NEIGHBOURS + node, SAMPLE)
        samples = await pipeline.execute()
        ends = list(chain(asked, *samples))
        places = {node: place for place, node in enumerate(dict.fromkeys(ends))}
        packed = bytearray().join(await client.mget([FEATURES + node for node in places]))

        x = torch.from_numpy(np.frombuffer(packed, np.float32).reshape(-1, features))
        rows = torch.from_numpy(np.array([places[node] for node in ends]))
        owners = torch.from_numpy(np.arange(len(asked)).repeat([len(sample) for sample in samples]))
        with torch.inference_mode():
            logits = network.classify(*network.embed(x, rows[: len(asked)], rows[len(asked) :], owners))
        fraud = logits.softmax(1)[:, 1].tolist()
        return {"scores": [{"node_id": n.decode(), "score": p} for n, p in zip(asked, fraud, strict=True)]}

    @app.get("/empty")
    async def empty() -> dict[str, bool]:
        return {}

    return app


def main(data: Path, redis_url: str, port: int) -> None:
    torch.set_num_threads(1)
    # Once glibc has freed a block this large it keeps smaller ones, which saves a tenth at 100 ids.
    bytes(30 * 2**20)
    uvicorn.run(application(redis_url, fill(data, redis_url)), port=port, log_level="warning")


if __name__ == "__main__":
    typer.run(main)
