"""Faiss IndexIVFFlat as a contestant. A turn's effort is its nprobe."""

import time

import faiss
from faiss_setup import describe_build, load
from serve import job, serve

base, queries, quantizer = load()
began = time.perf_counter()
index = faiss.IndexIVFFlat(quantizer, job["dimension"], job["lists"], quantizer.metric_type)
index.train(base)
index.add(base)
introduction = {
    "description": describe_build("IndexIVFFlat"),
    "buildMs": (time.perf_counter() - began) * 1000,
    "bytes": len(faiss.serialize_index(index)),
}
serve(
    introduction,
    queries,
    lambda batch: index.search(batch, job["k"])[1],
    lambda effort: setattr(index, "nprobe", effort),
)
