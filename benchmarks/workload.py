"""No-op runs with about 200 bytes of JSON in and out, and one score. Shared with the peers."""

CONCURRENCY = 64


def make_input(number):
    return {"id": number, "question": f"{number:08d} " + "q" * 165}


def answer(given):
    return {"id": given["id"], "answer": given["question"].upper()}


def score(output):
    return float(output["id"] % 2)
