# SPDX-License-Identifier: MIT
"""The man pages and completion say what --help does."""
import os
import re
import shutil

import pytest

from harness import ASP, BUILD, ROOT, Process, asp, run

MANUAL = BUILD / "manual"
COMMANDS = sorted(link.name.removeprefix("asp-") for link in ASP.parent.glob("asp-*"))


def help_options(command):
    """As they are spelt there, such as "-p, --pid=LIST"."""
    found = re.findall(r"^  (?:    |(-\S, ))(--\S+)", asp(command, "--help").stdout, re.M)
    assert len(found) > 5
    return [letter.replace("?", "h") + option for letter, option in found]


def page(name):
    env = {"MANWIDTH": "1000", "LC_ALL": "C.UTF-8"}
    result = run("man", "--warnings", "--local-file", MANUAL / f"{name}.1", env=env)
    assert not result.stderr
    return dict(re.findall(r"^([A-Z][A-Z -]+)\n(.*?)(?=^\S)", result.stdout, re.M | re.S))


def completions(*lines, cwd=None):
    """Types each line into bash, then the key that inserts every completion of its last word."""
    bash = Process("bash", "--norc", "-i", cwd=cwd,
                   env={"TERM": "dumb", "INPUTRC": "/dev/null", "HISTFILE": "",
                        "PATH": f"{ASP.parent}:{os.environ['PATH']}"})
    bash.send(f". /usr/share/bash-completion/bash_completion; . {MANUAL}/asp.bash")
    bash.send(r"""show() { printf '%s\t' "$@"; echo; }""")
    for line in lines:
        bash.send(f"{line}\x1b*\x01show ")
    typed = [line.split("\t")[:-1] for line in bash.wait().stdout.splitlines()]
    return [{word.split("=")[-1] for word in words[line.count(" "):]}
            for line, words in zip(lines, typed, strict=True)]


def test_the_pages_pass_lint():
    pages = sorted(MANUAL.glob("*.1"))
    assert len(pages) == len(COMMANDS) + 1
    assert not run("mandoc", "-T", "lint", "-W", "warning", *pages).stdout


def test_gawk_and_mawk_make_the_same_pages_without_a_warning(tmp_path):
    def pages(awk):
        (tmp_path / awk).mkdir()
        (tmp_path / awk / "awk").symlink_to(shutil.which(awk))
        results = [run("packaging/man-page", BUILD / "packaging/describe", 1, name, *COMMANDS,
                       cwd=ROOT, env={"PATH": f"{tmp_path / awk}:{os.environ['PATH']}"})
                   for name in ["asp", *(f"asp-{command}" for command in COMMANDS)]]
        assert {result.stderr for result in results} == {""}
        return "".join(result.stdout for result in results).splitlines()

    lines = pages("gawk")
    assert lines == pages("mawk")
    # The first row of a table is its caption, and not one more entry.
    assert r"\fIstate / the thread is:\fR" in lines


@pytest.mark.parametrize("command", COMMANDS)
def test_a_page_has_every_option_and_example_of_help(command):
    sections = page(f"asp-{command}")
    assert {"NAME", "SYNOPSIS", "DESCRIPTION", "EXIT STATUS", "SEE ALSO"} <= set(sections)
    for option in help_options(command):
        assert re.search(rf"^ +{re.escape(option)}\s+[A-Z]", sections["OPTIONS"], re.M), option
    for example in asp(command, "--help").stdout.split("Examples:\n")[1].splitlines():
        assert example in sections["EXAMPLES"]


def test_a_page_has_the_fields_and_limits_of_its_docs():
    sections = page("asp-profile")
    table = (ROOT / "docs/reference/json.md").read_text().split("## asp-profile")[1]
    table = table.split("\n## ")[0]
    fields = re.findall(r"`(\w+)`", table)
    assert fields and all(field in sections["JSON"] for field in fields)
    assert "LIMITS" in sections
    assert not re.search(r"`|\]\(|\|---", "".join(sections.values()))


def test_the_main_page_names_every_command():
    assert set(re.findall(r"asp-(\w+)\(1\)", page("asp")["COMMANDS"])) == set(COMMANDS)


@pytest.mark.parametrize("command", COMMANDS)
def test_every_option_of_help_is_completed(command):
    options = {re.search(r"--[\w-]+", option)[0] for option in help_options(command)}
    for offered in completions(f"asp {command} --", f"asp-{command} --"):
        assert offered - {"--"} == options


def test_commands_and_words_are_completed():
    expected = {
        "asp ": set(COMMANDS),
        "asp run": {"runqlat"},
        "asp --durat": {"--duration"},
        "asp -p 1 --cgr": {"--cgroup"},
        f"{ASP} runqlat --bla": {"--blame"},
        "sudo asp-runqlat --bla": {"--blame"},
        "asp runqlat --format j": {"json"},
        "asp runqlat --format=j": {"json"},
        "asp offcpu --format fol": {"folded"},
        "asp runqlat --format fol": {"fol"},
        "asp biolat --by di": {"disk"},
        "asp runqlat --by cpu,c": {"cpu,comm", "cpu,cgroup"},
        "asp runqlat --by=cpu,co": {"cpu,comm"},
        "asp-record --only use,bio": {"use,biolat"},
        "asp --skip runq": {"runqlat"},
        "asp-record --save-on disk-wait,deadl": {"disk-wait,deadlock"},
        "asp-record --save-on an": {"any"},
        "asp-profile --sort ": {"self", "total"},
        "asp-offcpu --state io,s": {"io,sleep"},
        "asp-runqlat --duration ": set(),
    }
    assert dict(zip(expected, completions(*expected))) == expected


def test_files_and_the_program_to_run_are_completed(tmp_path):
    (tmp_path / "my run.asp").touch()
    (tmp_path / "folder").mkdir()
    expected = {
        "asp report m": {"my run.asp"},
        "asp-report before.asp m": {"my run.asp"},
        "asp offcpu -o m": {"my run.asp"},
        "asp offcpu --output=m": {"my run.asp"},
        "asp offcpu m": {"m"},
        "asp offcpu --cgroup ./": {"./folder"},
        "asp offcpu -- sha256s": {"sha256sum"},
        "asp -- sha256s": {"sha256sum"},
        "asp-offcpu --format=json -- sha256sum --che": {"--check"},
    }
    assert dict(zip(expected, completions(*expected, cwd=tmp_path))) == expected


def test_processes_are_completed_and_their_names_never_run(tmp_path):
    def named(name):
        process = Process("bash", "-c", 'printf %s "$0" > /proc/$$/comm; echo; read', name)
        process.expect()
        return str(process.pid)

    pid = named("napper")
    named("nap$(>ran)")
    pids, more, tids, names = completions("asp offcpu -p ", "asp runqlat -Pp 1,",
                                          "asp-offcpu -t ", "asp --comm nap", cwd=tmp_path)
    assert pid in pids and f"1,{pid}" in more and pid in tids
    assert names == {"napper"}
    assert not (tmp_path / "ran").exists()
