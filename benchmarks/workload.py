"""No-op runs with about 200 bytes of JSON in and out, and one score. Shared with the peers."""

CONCURRENCY = 64


def make_input(number):
    return {"id": number, "question": f"{number:08d} " + "q" * 165}


def answer(given):
    return {"id": given["id"], "answer": given["question"].upper()}


def score(output):
    return float(output["id"] % 2)


def idle_pauses(samples):
    """Seconds to wait before each sample, uneven so as to match no timer. Three more warm up."""
    return [0.15 + number % 7 * 0.013 for number in range(3 + samples)]
