# SPDX-License-Identifier: GPL-2.0
"""The QEMU command line, and the initramfs that goes with it."""

import os
import re
import subprocess
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from . import build
from .kernel import Kernel
from .machine import Machine

BOOT_MODULES = ("virtio_pci", "virtio_console", "9pnet_virtio", "9p", "overlay")
# norandmaps saves a fifth of an emulated guest's time.
CMDLINE = ("norandmaps loglevel=5 printk.devkmsg=on panic=-1 oops=panic mitigations=off "
           "no_timer_check tsc=reliable cryptomgr.notests rcupdate.rcu_expedited=1 "
           "init_on_alloc=0 pci=lastbus=0 i8042.nokbd i8042.noaux HOME=/root "
           "PYTHONDONTWRITEBYTECODE=1")
# The simulator's ConnectX adapters have their BARs in RAM that the kernel leaves alone.
CONNECTX_BARS = 0x10000000
SWIOTLB = "swiotlb=131072,force"
STRICT_IOMMU = "intel_iommu=on iommu.strict=1 iommu.passthrough=0"
# The simulator borrows the second one's place behind the first.
IOMMU_DEVICES = ("-device", "intel-iommu,intremap=off", "-device", "pci-testdev")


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
    # QEMU 7.2 can leave garbage in EFLAGS after this instruction, and once in some hours an
    # interrupt then kills the guest. Without it, the kernel's allocator takes a few more steps.
    cmpxchg16b: bool = False
    swiotlb: bool = False
    # Adapters with real DMA go through a strict IOMMU.
    iommu: bool = False
    # The CPUs and the memory are divided evenly between these.
    numa_nodes: int = 1
    cmdline: str = ""
    # A TCG plugin's path, and its arguments.
    plugin: str = ""
    # One of PATHS: what hosts' adapters are, unless their flavour or options rule it out.
    provider: str = ""
    # The adapters' verbs are the kernel's rdmavt, and the programs that use RDMA are there.
    rdmavt: bool = False

    @property
    def on_connectx(self) -> bool:
        return self.provider.startswith("mlx5")

    @property
    def has_connectx(self) -> bool:
        return self.kernel in ("5.10", "6.1", "6.12", "7.3", "debug")

    @property
    def simulator(self) -> str:
        return "ibsim-rdmavt" if self.rdmavt else "ibsim"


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
    path.write_bytes(_cpio(files | {"init": build.agent(kernel.machine).read_bytes()}))
    return path


def _has_kvm() -> bool:
    # /dev/kvm can exist on a machine that cannot run a guest with it.
    return (os.access("/dev/kvm", os.R_OK | os.W_OK) and
            bool(re.search(r"\b(vmx|svm)\b", Path("/proc/cpuinfo").read_text())))


def _processor(config: Config, machine: Machine) -> list[str]:
    model = [] if machine.foreign else ["-cpu", "qemu64" if config.cmpxchg16b else "qemu64,-cx16"]
    if config.icount:
        return [*model, "-smp", "1",
                "-icount", f"shift=0,sleep={'off' if config.skip_idle else 'on'}"]
    if not machine.foreign and _has_kvm():
        return ["-accel", "kvm", "-cpu", "host", "-smp", str(config.cpus)]
    return ["-accel", "tcg" if config.parallel else "tcg,thread=single", *model,
            "-smp", str(config.cpus)]


def _numa(config: Config) -> list[str]:
    cpus, mib = config.cpus // config.numa_nodes, config.memory_mib // config.numa_nodes
    words = ["-smp", f"sockets={config.numa_nodes}"]
    for node in range(config.numa_nodes):
        words += ["-object", f"memory-backend-ram,id=ram{node},size={mib}M",
                  "-numa", f"node,memdev=ram{node},cpus={node * cpus}-{(node + 1) * cpus - 1}"]
    return words if config.numa_nodes > 1 else []


def _share(machine: Machine, tag: str, path: Path) -> list[str]:
    return ["-fsdev", f"local,id={tag},path={path},security_model=none,readonly=on,multidevs=remap",
            "-device", f"virtio-9p-{machine.virtio_bus},fsdev={tag},mount_tag={tag}"]


@cache
def _host_tsc_khz() -> int:
    return int(subprocess.check_output([build.program("tsc", "tests/bed/vm/tsc.c")]))


def _clock(config: Config, machine: Machine) -> str:
    """An emulated CPU has the host's TSC. If the host holds the guest up while Linux times that
    against the PIT, the guest's clock runs several times too fast from then on."""
    if machine.foreign or config.icount or _has_kvm():
        return ""
    return f"tsc_early_khz={_host_tsc_khz()}"


def _cmdline(config: Config, machine: Machine) -> str:
    return " ".join([f"console={machine.console}", CMDLINE, SWIOTLB if config.swiotlb else "",
                     STRICT_IOMMU if config.iommu else "", _clock(config, machine),
                     "" if machine.foreign else f"memmap=8M${CONNECTX_BARS:#x}", config.cmdline])


def command(config: Config, kernel: Kernel, scratch: Path, channel_fd: int) -> list[str]:
    """The console is on standard input and output. QEMU ends when its parent does."""
    machine = kernel.machine
    return ["setpriv", "--pdeathsig", "KILL", *machine.qemu.split(), *_processor(config, machine),
            "-m", str(config.memory_mib), *_numa(config), "-nodefaults", "-no-reboot",
            "-display", "none", "-nic", "none", *(IOMMU_DEVICES if config.iommu else ()),
            *(("-plugin", config.plugin) if config.plugin else ()),
            "-chardev", "stdio,id=console,signal=off", "-serial", "chardev:console",
            "-kernel", str(kernel.directory / "vmlinux"),
            "-initrd", str(_initramfs(kernel, scratch / "initramfs")),
            "-append", _cmdline(config, machine),
            *_share(machine, "host", Path("/")),
            *_share(machine, "programs", machine.programs(rdma=config.rdmavt)),
            *_share(machine, "modules", kernel.directory / "modules"),
            "-chardev", f"socket,id=agent,fd={channel_fd}",
            "-device", f"virtio-serial-{machine.virtio_bus},max_ports=2",
            "-device", "virtserialport,chardev=agent"]
