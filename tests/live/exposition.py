# SPDX-License-Identifier: MIT
"""Reads Prometheus's text format, and starts asp-export."""
import re

from harness import run, start_asp, temporary_directory, wait_until

CAPABILITIES = ["bpf", "perfmon"]  # those of the systemd unit, which guests do not have
WRITTEN = "asp_export_last_write_timestamp_seconds"


class Metrics:
    """samples  {(name, ((label, value), ...)): number}
    types    {name: type}
    """

    def __init__(self, text):
        assert text.endswith("\n")
        self.text = text
        self.types = dict(re.findall(r"^# TYPE (\w+) (\w+)$", text, re.M))
        self.samples = {}
        for line in text.split("\n")[:-1]:
            if not line.startswith("#"):
                name, labels, value = re.fullmatch(r"(\w+)(\{.*\})? (\S+)", line).groups("")
                pairs = re.findall(r'(\w+)="((?:[^"\\]|\\.)*)"', labels)
                key = name, tuple(sorted((k, re.sub(r"\\(.)", r"\1", v)) for k, v in pairs))
                assert key not in self.samples, f"twice: {line}"
                self.samples[key] = float(value)

    def select(self, metric, **labels):
        """[(labels, number)] of the samples that have at least these labels."""
        wanted = {(label, str(value)) for label, value in labels.items()}
        return [(dict(pairs), value) for (name, pairs), value in self.samples.items()
                if name == metric and wanted <= set(pairs)]

    def total(self, metric, **labels):
        """None if there is no such sample."""
        found = self.select(metric, **labels)
        return sum(value for _, value in found) if found else None

    def lint(self):
        path = temporary_directory() / "lint.prom"
        path.write_text(self.text)
        with path.open() as file:
            run("promtool", "check", "metrics", stdin=file)
        return self


class Exporter:
    def __init__(self, *args, path=None, **options):
        self.path = path or temporary_directory() / "asp.prom"
        self.process = start_asp("export", "-o", self.path, "--interval", "100ms", *args, **options)

    def read(self):
        return Metrics(self.path.read_text())

    def wait_for(self, condition):
        """Returns the first metrics that meet it."""
        def met():
            text = self.path.read_text()
            return text and condition(metrics := Metrics(text)) and metrics

        return wait_until(met, "the metrics")

    def settled(self):
        """Metrics that hold all that has happened so far."""
        metrics = self.wait_for(bool)
        for _ in range(2):
            last = metrics.total(WRITTEN)
            metrics = self.wait_for(lambda newer: newer.total(WRITTEN) != last)
        return metrics
