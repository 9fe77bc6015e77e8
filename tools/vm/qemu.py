# SPDX-License-Identifier: GPL-2.0
"""The QEMU command line, and the initramfs that goes with it."""

import os
import re
from dataclasses import dataclass
from pathlib import Path

from . import build
from .cache import guest_programs
from .kernel import Kernel

BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
# norandmaps saves a fifth of an emulated guest's time.
CMDLINE = ("norandmaps "
           "console=ttyS0 loglevel=5 printk.devkmsg=on panic=-1 oops=panic mitigations=off "
           "no_timer_check tsc=reliable cryptomgr.notests rcupdate.rcu_expedited=1 "
           "init_on_alloc=0 pci=lastbus=0 i8042.nokbd i8042.noaux HOME=/root "
           "PYTHONDONTWRITEBYTECODE=1")


@dataclass(frozen=True)
class Config:
    kernel: str = "6.12"
    cpus: int = 2
    # Else emulated CPUs take turns on one thread, which leaves a core for another guest.
    parallel: bool = True
    memory_mib: int = 2048
    icount: bool = False
    # With icount, whether an idle guest's clock jumps to its next timer.
    skip_idle: bool = True
    swiotlb: bool = False
    # The CPUs and the memory are divided evenly between these.
    numa_nodes: int = 1
    cmdline: str = ""
    # The accelerated path that hosts' adapters offer, unless their flavour says.
    provider: str = ""


def _cpio(files: dict[str, bytes]) -> bytes:
    archive = b""
    for inode, (name, data) in enumerate((files | {"TRAILER!!!": b""}).items(), 1):
        fields = (inode, 0o100755, 0, 0, 1, 0, len(data), 0, 0, 0, 0, len(name) + 1, 0)
        header = "070701" + "".join(f"{field:08x}" for field in fields) + name + "\0"
        for part in (header.encode(), data):
            archive += part + bytes(-len(part) % 4)
    return archive


def _initramfs(kernel: Kernel, path: Path) -> Path:
    files = {f"{order:02}-{module.name}": module.read_bytes()
             for order, module in enumerate(kernel.module_files(*BOOT_MODULES))}
    path.write_bytes(_cpio(files | {"init": build.agent().read_bytes()}))
    return path


def _processor(config: Config) -> list[str]:
    if config.icount:
        return ["-cpu", "qemu64", "-smp", "1",
                "-icount", f"shift=0,sleep={'off' if config.skip_idle else 'on'}"]
    # /dev/kvm can exist on a machine that cannot run a guest with it.
    if (os.access("/dev/kvm", os.R_OK | os.W_OK) and
            re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())):
        return ["-accel", "kvm", "-cpu", "host", "-smp", str(config.cpus)]
    return ["-accel", "tcg" if config.parallel else "tcg,thread=single", "-cpu", "qemu64",
            "-smp", str(config.cpus)]


def _numa(config: Config) -> list[str]:
    cpus, mib = config.cpus // config.numa_nodes, config.memory_mib // config.numa_nodes
    words = ["-smp", f"sockets={config.numa_nodes}"]
    for node in range(config.numa_nodes):
        words += ["-object", f"memory-backend-ram,id=ram{node},size={mib}M",
                  "-numa", f"node,memdev=ram{node},cpus={node * cpus}-{(node + 1) * cpus - 1}"]
    return words if config.numa_nodes > 1 else []


def _share(tag: str, path: Path) -> list[str]:
    return ["-virtfs", f"local,path={path},mount_tag={tag},security_model=none,readonly=on,"
            "multidevs=remap"]


def command(config: Config, kernel: Kernel, scratch: Path, channel_fd: int) -> list[str]:
    """The console is on standard input and output. QEMU ends when its parent does."""
    swiotlb = "swiotlb=131072,force" if config.swiotlb else ""
    return ["setpriv", "--pdeathsig", "KILL", "qemu-system-x86_64", "-machine", "q35,sata=off",
            *_processor(config), "-m", str(config.memory_mib), *_numa(config), "-nodefaults",
            "-no-reboot", "-display", "none", "-nic", "none",
            "-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
            "-kernel", str(kernel.directory / "vmlinux"),
            "-initrd", str(_initramfs(kernel, scratch / "initramfs")),
            "-append", f"{CMDLINE} {swiotlb} {config.cmdline}",
            *_share("host", Path("/")), *_share("programs", guest_programs()),
            *_share("modules", kernel.directory / "modules"),
            "-chardev", f"socket,id=agent,fd={channel_fd}",
            "-device", "virtio-serial-pci,max_ports=2", "-device", "virtserialport,chardev=agent"]
