# SPDX-License-Identifier: MIT
"""Reads the manual: its pages, the commands that they show, and --help."""
import functools
import re

from harness import ASP, ROOT, asp

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
WALKTHROUGH = ROOT / "docs/walkthrough.md"
COMMANDS = sorted(link.name.removeprefix("asp-") for link in ASP.parent.glob("asp-*"))
COLLECTORS = re.findall(r"\nCOLLECTOR\((\w+)", (ROOT / "user/collect/registry.def").read_text())

NAME = rf"asp(?:-(?:{'|'.join(COMMANDS)}))?"
CODE = re.compile(r"^```(?P<language>\w*)\n(?P<fenced>.*?)^```$"
                  r"|(?<=\n\n)(?P<indented>(?:    [^\n]*\n+)+)", re.M | re.S)
SHELL_LINE = re.compile(r"(?:#.*\n)*(?:\w+=|[a-z./][\w./-]*\s)")
# Prose also mentions other tools, as in `strace -c`, without asking anyone to type that.
OWN_COMMAND = re.compile(rf"(?:{NAME}|make|sudo|zcat|scripts/\S+) ")


@functools.cache
def help_text(command):
    return asp(command, "--help").stdout


def prose(page):
    return CODE.sub("", page.read_text())


def reference(name, heading):
    """One section of a page in docs/reference."""
    sections = dict(re.findall(r"^## ([^\n]*)\n(.*?)(?=^## |\Z)",
                               prose(ROOT / "docs/reference" / name), re.M | re.S))
    return sections[heading]


def typed_lines(block):
    """Those after a prompt. With no prompt, all of a block that starts as a command would."""
    block = re.sub(r"\\\n *", "", block)
    block = re.sub(r"^(\w+=\S+)\n", r"\1; ", block, flags=re.M)
    lines = re.findall(r"^\$ (.*)", block, re.M)
    if not lines and SHELL_LINE.match(block):
        lines = re.findall(r"^[^\s#].*", block, re.M)
    return [re.sub(r" +# .*", "", line) for line in lines if "[OPTION...]" not in line]


def code_blocks(page):
    """Commands and their output; any other code names its language."""
    return [code["fenced"] or re.sub(r"^    ", "", code["indented"], flags=re.M)
            for code in CODE.finditer(page.read_text())
            if code["language"] in (None, "", "sh", "bash", "console")]


def lacks_argument(span):
    """Prose names an option as in `asp-pmu -p`, which is no command line."""
    words = span.split()
    command = words[0].removeprefix("asp-")
    return command in COMMANDS and re.search(rf"^ +(-\S, )?{re.escape(words[-1])}(, --[\w-]+)?=",
                                             help_text(command), re.M)


def page_commands(page):
    for block in code_blocks(page):
        if page != WALKTHROUGH:  # test_walkthrough.py types those, in order
            yield from typed_lines(block)
        yield from re.findall(rf"(?:next:|code:|\d m?s ) ({NAME} .*)", block, re.M)
    for span in re.findall(r"`([^`]+)`", prose(page)):
        span = span.replace("\n", " ").replace("\\|", "|")
        if OWN_COMMAND.match(span) and not lacks_argument(span):
            yield span


def help_commands(command):
    """An example's remark starts in a column of its own, after two spaces or more."""
    for line in help_text(command).split("Examples:\n")[1].splitlines():
        yield line.strip().split("  ")[0]


def shown_commands():
    """Each command line, with one of the places that show it."""
    shown = {line: page.name for page in PAGES for line in page_commands(page)}
    return shown | {line: f"asp-{name} --help" for name in COMMANDS for line in help_commands(name)}
