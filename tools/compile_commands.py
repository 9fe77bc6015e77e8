# SPDX-License-Identifier: GPL-2.0
"""Write clangd's compilation database from the commands that kbuild has recorded.

The kernel has a script for this, but Debian's header packages leave it out.
"""

import argparse
import json
import shlex
from pathlib import Path

from tests.bed.vm import sources
from tests.bed.vm.cache import CHECKOUT

# Options for generating code, each of which clangd would show as an error in every file.
ONLY_FOR_GCC = ("-mpreferred-stack-boundary", "-mindirect-branch", "-mfunction-return",
                "-mrecord-mcount", "-fno-allow-store-data-races", "-fconserve-stack",
                "-ftrivial-auto-var-init", "-fmin-function-alignment", "-fzero-init-padding-bits",
                "-fsanitize=bounds-strict", "-fstrict-flex-arrays")


def entry(source: Path, kdir: Path) -> dict[str, object]:
    record = source.with_name(f".{source.stem}.o.cmd").read_text()
    line = record.partition("\n")[0].partition(" := ")[2]
    # The line is escaped for make, and objtool may follow the compiler.
    command = line.replace("$(pound)", "#").replace("$$", "$").partition(" ; ")[0]
    arguments = [word for word in shlex.split(command) if not word.startswith(ONLY_FOR_GCC)]
    # Kbuild compiles in the kernel's directory up to 6.12, and in the module's after that.
    directory = kdir if Path(arguments[-1]).is_absolute() else CHECKOUT
    return {"directory": str(directory), "file": str(source), "arguments": arguments}


def main() -> None:
    parser = argparse.ArgumentParser(prog="python3 -m tools.compile_commands", description=__doc__)
    parser.add_argument("kdir", type=Path, help="the KDIR of a build with IPOIB_ONE_UNIT=0")
    parser.add_argument("output", type=Path)
    arguments = parser.parse_args()
    entries = [entry(CHECKOUT / name, arguments.kdir.resolve())
               for name in sources.driver_files(CHECKOUT) if name.endswith(".c")]
    arguments.output.write_text(json.dumps(entries, indent=1) + "\n")


if __name__ == "__main__":
    main()
