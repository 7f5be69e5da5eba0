"""A Python contestant's side of the exchange that contestant.mjs describes."""

import json
import sys
import time

job = json.loads(sys.argv[1])


def say(message):
    print(json.dumps(message), flush=True)


def report_problem(kind, error, trace):
    say({"problem": f"{kind.__name__}: {error}"})
    sys.__excepthook__(kind, error, trace)


sys.excepthook = report_problem


def read_rows(name):
    # Imported here, so that a Python without NumPy gets as far as saying so.
    import numpy

    return numpy.fromfile(job[name], dtype="float32").reshape(-1, job["dimension"])


def serve(introduction, queries, search, set_effort=None):
    """Answers turns until standard input ends. `search` takes rows of `queries` and gives ids on the host."""
    say(introduction)
    for line in sys.stdin:
        turn = json.loads(line)
        if set_effort:
            set_effort(turn["effort"])
        times, answers = [], []
        for start in turn["starts"]:
            batch = queries[start : start + turn["count"]]
            began = time.perf_counter()
            found = search(batch)
            times.append((time.perf_counter() - began) * 1000)
            answers.append(found)
        say({"times": times, "ids": [row for found in answers for row in found.ravel().tolist()]})
