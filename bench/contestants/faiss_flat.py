"""Faiss IndexFlat as a contestant. contestant.mjs describes the exchange."""

from faiss_setup import describe_build, load
from serve import job, serve

base, queries, index = load()
index.add(base)
serve({"description": describe_build("IndexFlat")}, queries, lambda batch: index.search(batch, job["k"])[1])
