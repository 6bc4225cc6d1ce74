"""Run functions for the command line to load."""

import sys
import threading

import evalplane


def add_one(run):
    print("thinking")
    n = run.item.input
    return n + 1 if n % run.version.content["every"] == 0 else -1


def grade(output, expected):
    return {"correct": output == expected}


def grade_only_odd(output, expected):
    if expected % 2 == 0:
        raise ValueError("the grader cannot read even numbers")
    return grade(output, expected)


def scored(run):
    output = add_one(run)
    usage = evalplane.Usage(input_tokens=100, output_tokens=20, cost_usd=0.000012)
    return evalplane.Result(output, grade(output, run.item.expected), usage)


def not_json_on_three(run):
    return object() if run.item.input == 3 else scored(run)


def provider_down(run):
    raise evalplane.InfrastructureError("the provider is down")


def on_cue(run):
    """Says that it has begun, and finishes once stdin gives it a line or ends."""
    print("begun", flush=True)
    sys.stdin.readline()
    return scored(run)


def stuck(run):
    print("begun", flush=True)
    threading.Event().wait()


def echo(run):
    return run.item.input
