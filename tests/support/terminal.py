"""Runs the real program on a pseudo-terminal, and keeps what a person would see there."""

import codecs
import fcntl
import os
import pty
import re
import select
import signal
import subprocess
import termios
from contextlib import contextmanager, suppress
from struct import pack

_TOKEN = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]|[^\x1b]")
_SILENCE_SECONDS = 120  # only so that a broken program cannot hang the tests


class Screen:
    """A terminal with unlimited height. It rejects the escape codes that it does not know."""

    def __init__(self, columns):
        self.columns, self.cursor_visible = columns, True
        self._lines, self._row, self._column, self._rest = [""], 0, 0, ""

    @property
    def text(self):
        return "\n".join(line.rstrip() for line in self._lines).rstrip()

    def feed(self, text):
        text, position = self._rest + text, 0
        while token := _TOKEN.match(text, position):
            self._apply(token[0])
            position = token.end()
        self._rest = text[position:]

    def _apply(self, token):
        if token == "\r":
            self._column = 0
        elif token == "\n":
            self._row += 1
            self._lines += [""] * (self._row + 1 - len(self._lines))
        elif token == "\x1b[A":
            self._row = max(self._row - 1, 0)
        elif token == "\x1b[J":
            self._lines[self._row :] = [self._lines[self._row][: self._column]]
        elif token in ("\x1b[?25h", "\x1b[?25l"):
            self.cursor_visible = token.endswith("h")
        elif len(token) > 1:
            assert token.endswith("m"), f"unknown escape code {token!r}"
        else:
            if self._column == self.columns:
                self._apply("\r")
                self._apply("\n")
            line = self._lines[self._row].ljust(self._column)
            self._lines[self._row] = line[: self._column] + token + line[self._column + 1 :]
            self._column += 1


class Terminal:
    def __init__(self, process, descriptor, columns):
        self.process, self.screen, self._descriptor = process, Screen(columns), descriptor
        self._decoder = codecs.getincrementaldecoder("utf-8")()

    def wait_for(self, pattern):
        while not (match := re.search(pattern, self.screen.text, re.MULTILINE)):
            assert self._read(), f"the program ended without {pattern!r}:\n{self.screen.text}"
        return match

    def type(self, keys):
        os.write(self._descriptor, keys)

    def finish(self, status=0):
        """Returns what stays on the screen."""
        while self._read():
            pass
        assert self.process.wait() == status, self.screen.text
        return self.screen.text

    def _read(self):
        assert select.select([self._descriptor], [], [], _SILENCE_SECONDS)[0], self.screen.text
        with suppress(OSError):  # how a terminal says that it is closed
            self.screen.feed(self._decoder.decode(os.read(self._descriptor, 4096)))
            return True
        return False


@contextmanager
def on_terminal(project, *args, columns=120, env=None, command=None, stdout=None):
    def take_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, pack("4H", 24, columns, 0, 0))
    with subprocess.Popen(
        [*(command or project.command()), *args],
        cwd=project.root,
        env={**os.environ, "TERM": "xterm", "PYTHONIOENCODING": "utf-8", **(env or {})},
        stdin=theirs,
        stdout=stdout or theirs,
        stderr=theirs,
        start_new_session=True,
        preexec_fn=take_terminal,
    ) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours, columns)
        finally:
            os.close(ours)
            process.kill()
