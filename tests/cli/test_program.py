"""The program as a process: closed streams, broken pipes and Ctrl-C."""

import os
import subprocess
import sys

import pytest

PLACER = f"'{sys.executable}' -m placer"


def run_shell(command, **options):
    result = subprocess.run(["bash", "-c", command], capture_output=True, text=True, **options)
    return result.returncode, result.stdout, result.stderr


def test_closed_stdout_is_an_error():
    status, _, message = run_shell(f"{PLACER} --version >&-")
    assert (status, message.partition(".")[0]) == (2, "error: Standard output is closed")


def test_messages_never_reach_the_results_when_standard_error_is_closed():
    assert run_shell(f"{PLACER} dist a -o . 2>&-") == (2, "", "")


def test_a_file_is_written_with_every_stream_closed(tmp_path):
    (tmp_path / "a.fasta").write_text(">a\n" + "ACGGT" * 40)
    assert run_shell(f"{PLACER} cgr a.fasta -k 5 -o a.png <&- >&- 2>&-", cwd=tmp_path)[0] == 0
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("command", ["dist", "add", "dist a.fasta", "place a.fasta --db"])
def test_empty_argument_is_rejected(tmp_path, command):
    (tmp_path / "a.fasta").write_text(">a\n" + "ACGGT" * 40)
    status, results, message = run_shell(f'{PLACER} {command} "$UNSET"', cwd=tmp_path)
    assert (status, results) == (2, "")
    assert f"after {command.split()[-1]} is empty" in message


def test_broken_pipe_prints_no_message():
    reader, writer = os.pipe()
    os.close(reader)
    result = run_shell(f"{PLACER} --version >&{writer}", pass_fds=[writer])
    os.close(writer)
    assert result == (1, "", "")


@pytest.mark.parametrize(
    "statement",
    [
        "interrupt()",
        "try: interrupt()\n except KeyboardInterrupt: raise SystemError",  # as numba does
        "type('Finaliser', (), {'__del__': interrupt})(); time.sleep(5); print('went on')",
    ],
)
def test_sigint_exits_silently_in_any_context(statement):
    script = f"""
import signal, time, placer.cli
signal.signal(signal.SIGINT, signal.default_int_handler)
def interrupt(*_): signal.raise_signal(signal.SIGINT)
def main():
 {statement}
placer.cli.main = main
placer.cli.run_console()
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True)
    assert (result.returncode, result.stdout, result.stderr) == (130, b"", b"")


def test_help_imports_no_slow_library():
    _, _, imports = run_shell(f"PYTHONPROFILEIMPORTTIME=1 {PLACER} --help")
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "typer" in loaded and not loaded & {"numpy", "numba", "rich", "httpx"}
