# SPDX-License-Identifier: GPL-2.0
"""Runs the builds that an installation starts in the guest on the host's processor, like distcc.

Emulated, each would take minutes. The sources and the command line are the guest's, and the
compiler and the headers are the very files that the guest sees.
"""

import io
import subprocess
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.bed.vm import build, sources, wait_for
from tests.bed.vm.cache import CACHE, ENVIRONMENT, BuildError, digest

RELAY = "/run/native-kbuild"
ASK = f"""printf '%s\\n' "$PWD" "$@" > {RELAY}/arguments
echo "${{0##*/}}" > {RELAY}/asked
read -r status < {RELAY}/status
[ "$status" = 0 ] || cat {RELAY}/log >&2
exit "$status"
"""
MAKE = f"""#!/bin/sh
for word; do
    case $word in M=*) directory=${{word#M=}} ;; esac
done
case $directory in /var/lib/dkms/*) ;; *) exec /usr/bin/make "$@" ;; esac
tar -cf {RELAY}/input -C "$directory" --exclude=make.log --exclude=dkms.conf . || exit
{ASK}"""
# For sources that the host has too, and a program that comes on standard input.
CC = f"""#!/bin/sh
cat > {RELAY}/input
{ASK}"""


def _run(command, directory, stdin=b""):
    done = subprocess.run(command, cwd=directory, env=ENVIRONMENT, input=stdin,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    if done.returncode:
        raise BuildError(done.stdout.decode(errors="replace"))


class NativeKbuild:
    def __init__(self, guest):
        self.guest = guest
        # The arguments of each kernel build.
        self.builds = []
        guest.run(f"rm -rf {RELAY}; mkdir -p {RELAY}/bin; mkfifo {RELAY}/status")
        guest.write(f"{RELAY}/bin/make", MAKE)
        guest.write(f"{RELAY}/bin/cc", CC)

    def run(self, command, check=True):
        """Run a shell command in the guest, and serve its builds."""
        process = self.guest.start(f"export PATH={RELAY}/bin:$PATH; {command}")
        while process.running:
            wait_for(lambda: not process.running or self._asked(), command, 1800)
            if process.running:
                self._serve()
        return process.wait(check=check)

    def _asked(self):
        return self.guest.exists(f"{RELAY}/asked") and self.guest.read(f"{RELAY}/asked")

    def _serve(self):
        serve = {"make": self._make, "cc": self._cc}[self._asked()]
        self.guest.write(f"{RELAY}/asked", "")
        directory, *words = self.guest.read(f"{RELAY}/arguments").splitlines()
        try:
            serve(directory, words, self.guest.call("read", f"{RELAY}/input")[1])
            self.guest.write(f"{RELAY}/status", "0\n")
        except BuildError as error:
            self.guest.write(f"{RELAY}/log", error)
            self.guest.write(f"{RELAY}/status", "1\n")

    def _cc(self, directory, words, program):
        place = words.index("-o") + 1
        with TemporaryDirectory() as scratch:
            output = Path(scratch, "program")
            _run(["cc", *words[:place], output, *words[place + 1:]], directory, program)
            self.guest.write(words[place], output.read_bytes())

    def _make(self, _, words, archive):
        self.builds.append(words)
        with tarfile.open(fileobj=io.BytesIO(archive)) as tar:
            files = {member.name: tar.extractfile(member).read()
                     for member in tar if member.isfile()}
        (directory,) = (word[2:] for word in words if word.startswith("M="))
        kernel = self.guest.kernel
        work = CACHE / "build" / kernel.name / "dkms"
        places = {f"M={directory}": f"M={work}",
                  f"/lib/modules/{kernel.release}/build": kernel.directory / "build"}
        command = ["make", *(places.get(word, word) for word in words)]

        def make():
            sources.stage(files, work)
            _run(command, work)
            return work / "ib_ipoib.ko"

        # Only these reach the compiler.
        read = sorted(item for item in files.items()
                      if item[0].endswith((".c", ".h", ".sh", "Kbuild", "VERSION")))
        module = build.filed("ib_ipoib.ko", digest(kernel.identity, command, read), work, make)
        self.guest.write(f"{directory}/ib_ipoib.ko", module.read_bytes())
