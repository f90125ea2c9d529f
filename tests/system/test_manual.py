# SPDX-License-Identifier: MIT
"""The manual page and the completions say what --help says."""

import re
import shutil
import subprocess

import pytest
from harness import hangdx

COMMANDS = re.findall(r"^  ([a-z]+)  +[A-Z]", hangdx("--help").stdout, re.M)

# Each prints what its shell offers at the end of the line $1, given the completions in `script`.
BASH = """
source ./script
read -ra COMP_WORDS <<<"${1//=/ = }"
[[ $1 == *' ' ]] && COMP_WORDS+=('')
COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
_hangdx
printf '%s\\n' "${COMPREPLY[@]}"
"""
FISH = "source ./script; complete -C $argv[1] | string replace -r '\\t.*' ''"
# zsh completes only in its line editor, so this types into one and notes what is offered.
ZSH = r"""
cp script _hangdx
cat >setup <<'END'
fpath=($PWD $fpath); autoload compinit; compinit -uD
compadd() {
    [[ ${@[1,(i)(-|--)]} == *-[OAD]\ * ]] && { builtin compadd "$@"; return }
    local -a found; builtin compadd -A found "$@"; print -l -- $found >>offers
    builtin compadd "$@"
}
finish() { zle complete-word; exit }; zle -N finish; bindkey '^I' finish; : >offers; print READY$?
END
zmodload zsh/zpty; zpty shell zsh -fi
zpty -w shell 'source ./setup'; zpty -r shell seen '*READY0*'
zpty -wn shell "$1"$'\t'; zpty -r shell >/dev/null; cat offers
"""
SHELLS = {"bash": [BASH, "bash"], "fish": [FISH], "zsh": [ZSH, "zsh"]}


def flags_of(command):
    lines = hangdx(command, "--help").stdout
    flags = set(re.findall(r"^(?:  -., | {6})(--[a-z-]+)", lines, re.M))
    return flags - {"--help", "--usage", "--version"}


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples_and_the_manual_page_has_every_flag(command):
    assert f"hangdx {command}" in hangdx("help", command).stdout.partition("Examples:")[2]
    page = hangdx("help", "--format=man").stdout.replace("\\-", "-")
    part = page.split(f'.SS "hangdx {command} ')[1].split(".SS")[0]
    assert set(re.findall(r"\\fB(--[a-z-]+)\\fR", part)) == flags_of(command)


@pytest.mark.parametrize("command", COMMANDS)
def test_long_help_begins_with_the_common_flags_and_groups_the_rest(command):
    text = hangdx(command, "--help").stdout
    groups = re.split(r"^ (\S.*):$", text, flags=re.M)
    sizes = [len(re.findall(r"^(?:  -\w, | {6})--", group, re.M)) for group in groups[::2]]
    assert max(sizes) <= 11
    if len(groups) > 1:
        assert (sizes[0], groups[1]) == (0, "Common flags")


@pytest.mark.skipif(not shutil.which("mandoc"), reason="mandoc is not installed")
def test_manual_page_is_sound():
    page = hangdx("help", "--format=man").stdout
    check = ["mandoc", "-Tlint", "-Wwarning"]
    found = subprocess.run(check, input=page, capture_output=True, text=True).stdout
    assert [line for line in found.splitlines() if "missing date" not in line] == []


@pytest.mark.parametrize("shell", SHELLS)
def test_shell_completes_commands_flags_choices_and_files(shell, tmp_path):
    if not shutil.which(shell):
        pytest.skip(f"{shell} is not installed")
    (tmp_path / "script").write_text(hangdx("help", "--format", shell).stdout)
    (tmp_path / "night.hdx").touch()
    (tmp_path / "hangdx").touch(0o755)  # fish completes only commands that exist

    def offers(line):
        env = {"HOME": str(tmp_path), "PATH": f"{tmp_path}:/usr/bin:/bin", "TERM": "xterm"}
        command = [shell, "-c", *SHELLS[shell], line]
        run = subprocess.run(command, cwd=tmp_path, env=env, stdout=subprocess.PIPE, timeout=60)
        return set(run.stdout.decode().split())

    assert offers("hangdx ") >= set(COMMANDS) >= {"snapshot", "help"}
    for command in "snapshot", "show", "agent":
        assert offers(f"hangdx {command} --") - {"--help"} == flags_of(command)
    assert offers("hangdx dump --backend ") == {"auto", "bpf", "proc"}
    assert offers("hangdx snapshot -f ") >= {"text", "json", "pprof", "chrometrace"}
    assert not offers("hangdx snapshot -f ") & {"or", "Format", "default"}
    assert offers("hangdx watch --on-hang-format ") == offers("hangdx watch -f ")
    assert offers("hangdx watch --webhook-format ") >= {"json", "slack", "alertmanager"}
    assert offers("hangdx show ni") == {"night.hdx"}
