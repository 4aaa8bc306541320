# SPDX-License-Identifier: MIT
"""Reads the manual: its pages, the commands that they show, and --help."""
import functools
import re

from harness import ASP, ROOT, asp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
COMMANDS = sorted(link.name.removeprefix("asp-") for link in ASP.parent.glob("asp-*"))

NAME = rf"asp(?:-(?:{'|'.join(COMMANDS)}))?"
# It runs asp, or reads one of asp's files.
USES_ASP = re.compile(rf"^(?:[a-z][^:]* |ASP_\S+ )?{NAME}(?: |$)|^(?:zcat|pprof) .*\.(?:asp|gz)\b")
CODE = re.compile(r"^```\w*\n(?P<fenced>.*?)^```$|(?<=\n\n)(?P<indented>(?:    [^\n]*\n+)+)",
                  re.M | re.S)


@functools.cache
def help_text(command):
    return asp(command, "--help").stdout


def prose(page):
    return CODE.sub("", page.read_text())


def typed_lines(block):
    """Those after a prompt. A block with no prompt has no output, unless it is indented."""
    block = re.sub(r"\\\n *", "", block)
    block = re.sub(r"^(\w+=\S+)\n", r"\1; ", block, flags=re.M)
    lines = re.findall(r"^\$ (.*)", block, re.M) or re.findall(r"^[^\s#].*", block, re.M)
    return [re.sub(r" +# .*", "", line) for line in lines]


def lacks_argument(span):
    """Prose names an option as in `asp-pmu -p`, which is no command line."""
    words = span.split()
    command = words[0].removeprefix("asp-")
    return command in COMMANDS and re.search(rf"^ +(-\S, )?{re.escape(words[-1])}(, --[\w-]+)?=",
                                             help_text(command), re.M)


def page_commands(page):
    for code in CODE.finditer(page.read_text()):
        block = code["fenced"] or re.sub(r"^    ", "", code["indented"], flags=re.M)
        yield from (line for line in typed_lines(block)
                    if USES_ASP.search(line) and "[OPTION...]" not in line)
        yield from re.findall(rf"(?:next:|code:|\d m?s ) ({NAME} .*)", block, re.M)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        if USES_ASP.search(span) and " " in span and not lacks_argument(span):
            yield span.replace("\n", " ").replace("\\|", "|")


def help_commands(command):
    """An example's remark starts in a column of its own, after two spaces or more."""
    for line in help_text(command).split("Examples:\n")[1].splitlines():
        yield line.strip().split("  ")[0]


def shown_commands():
    """Each command line, with one of the places that show it."""
    shown = {line: page.name for page in PAGES for line in page_commands(page)}
    return shown | {line: f"asp-{name} --help" for name in COMMANDS for line in help_commands(name)}
