# SPDX-License-Identifier: MIT
"""Reads profiles through the real pprof, whose -raw lists all that it understood."""
import collections
import re
from typing import NamedTuple

from harness import BUILD, run

PPROF = BUILD / "tests/pprof"


class Sample(NamedTuple):
    values: dict  # by type
    names: tuple  # root first
    labels: dict


class Location(NamedTuple):
    name: str
    file: str
    offset: int  # in the file; 0 if it has no address


def pprof(*args, **options):
    return run(PPROF, *args, env={"TZ": "UTC"}, **options)


class Profile:
    def __init__(self, path, *args):
        self.path = path
        result = pprof("-raw", *args, path)
        assert args or not result.stderr
        head, samples, locations, mappings = re.split(r"^(?:Samples:|Locations|Mappings)\n",
                                                      result.stdout, flags=re.M)
        self.comments = re.findall(r"^Comment: (.*)", head, re.M)
        self.head = dict(re.findall(r"^(\w+): (.*)", head, re.M))
        self._read_places(locations, mappings)
        types, *lines = samples.splitlines()
        self.types = types.split()
        self.samples = []
        for line in lines:
            self._read_sample(line)

    def _read_places(self, locations, mappings):
        found = re.findall(r"^(\d+): (\w+)/\w+/0x0 (.*) (\w*) (?:\[\w\w\])+$", mappings, re.M)
        self.build_ids = {file: build_id for _, _, file, build_id in found}
        files = {number: (file, int(start, 16)) for number, start, file, _ in found}
        self.locations = {}
        for number, address, mapping, name in re.findall(
                r"^ *(\d+): (\w+) M=(\d+) (.*) \S*:\d+ s=0", locations, re.M):
            file, start = files[mapping]
            self.locations[number] = Location(name, file, max(int(address, 16) - start, 0))

    def _read_sample(self, line):
        if match := re.fullmatch(r"([ \d]+): ([ \d]*)", line):
            types = [name.rsplit("/", 1)[0] for name in self.types]
            names = [self.locations[number].name for number in reversed(match[2].split())]
            self.samples.append(Sample(dict(zip(types, map(int, match[1].split()))),
                                       tuple(names), {}))
        else:
            self.samples[-1].labels.update(re.findall(r"(\w+):\[(.*?)\](?= \w+:\[|$)", line))

    def total(self, kind, under=None):
        return sum(sample.values[kind] for sample in self.samples
                   if under is None or under in sample.names)

    def folded(self, kind, with_comm=True):
        """As Result.folded() has them."""
        stacks = collections.Counter()
        for sample in self.samples:
            stacks[(sample.labels["comm"],) * with_comm + sample.names] += sample.values[kind]
        return +stacks

    def focus(self, tag):
        return Profile(self.path, f"-tagfocus={tag}")
