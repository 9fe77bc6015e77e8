# SPDX-License-Identifier: GPL-2.0
"""Runs the kernel builds that DKMS starts in the guest on the host's processor, as distcc would.

Emulated, each would take minutes. The sources and the command line are the guest's, and the
compiler and the headers are the very files that the guest sees.
"""

import io
import subprocess
import tarfile

from tools.vm import sources, wait_for
from tools.vm.cache import ENVIRONMENT, digest

RELAY = "/run/native-kbuild"
MAKE = f"""#!/bin/sh
for word; do
    case $word in M=*) directory=${{word#M=}} ;; esac
done
[ -n "$directory" ] || exec /usr/bin/make "$@"
set -e
tar -cf {RELAY}/sources.tar -C "$directory" .
printf '%s\\n' "$@" > {RELAY}/arguments
: > {RELAY}/asked
read -r status < {RELAY}/status
cat {RELAY}/log
exit "$status"
"""


class NativeKbuild:
    def __init__(self, guest, work):
        self.guest, self.work = guest, work
        guest.run(f"rm -rf {RELAY}; mkdir -p {RELAY}/bin; mkfifo {RELAY}/status")
        guest.write(f"{RELAY}/bin/make", MAKE)

    def run(self, command, check=True):
        """Run a shell command in the guest, and serve its builds."""
        process = self.guest.start(f"export PATH={RELAY}/bin:$PATH; {command}")
        while process.running:
            wait_for(lambda: not process.running or self.guest.exists(f"{RELAY}/asked"), command,
                     1800)
            if process.running:
                self._build()
        return process.wait(check=check)

    def _build(self):
        self.guest.run(f"rm {RELAY}/asked")
        archive = io.BytesIO(self.guest.call("read", f"{RELAY}/sources.tar")[1])
        with tarfile.open(fileobj=archive) as tar:
            files = {member.name: tar.extractfile(member).read()
                     for member in tar if member.isfile()}
        # Where the same C has been built before, make has little to do.
        work = self.work / digest(sorted(item for item in files.items()
                                         if item[0].endswith((".c", ".h"))))
        sources.stage(files, work)
        words = self.guest.read(f"{RELAY}/arguments").splitlines()
        (directory,) = (word[2:] for word in words if word.startswith("M="))
        places = {f"M={directory}": f"M={work}",
                  f"/lib/modules/{self.guest.kernel.release}/build":
                  self.guest.kernel.directory / "build"}
        done = subprocess.run(["make", *(places.get(word, word) for word in words)], cwd=work,
                              env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        for module in work.glob("*.ko") if done.returncode == 0 else []:
            self.guest.write(f"{directory}/{module.name}", module.read_bytes())
        self.guest.write(f"{RELAY}/log", done.stdout)
        self.guest.write(f"{RELAY}/status", f"{done.returncode}\n")
