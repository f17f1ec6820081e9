"""Converts an amount between two units of one kind."""

import argparse

KINDS = [
    {"km": 1000, "mi": 1609.344, "m": 1, "ft": 0.3048},
    {"kg": 1, "lb": 0.45359237},
    {"l": 1, "gal": 3.785411784},
]
UNITS = [unit for kind in KINDS for unit in kind]

parser = argparse.ArgumentParser()
parser.add_argument("amount", type=float)
parser.add_argument("--from", dest="source", choices=UNITS, required=True)
parser.add_argument("--to", choices=UNITS, required=True)
given = parser.parse_args()
kind = next(each for each in KINDS if given.source in each)
if given.to not in kind:
    parser.error(f"{given.source} and {given.to} measure different things")
converted = given.amount * kind[given.source] / kind[given.to]
print(f"{given.amount:g} {given.source} = {converted:.2f} {given.to}")
