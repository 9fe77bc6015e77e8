# SPDX-License-Identifier: GPL-2.0
"""The architectures: how to compile for each, and how QEMU emulates it."""

from dataclasses import dataclass
from pathlib import Path

from .cache import CACHE, HERE, digest, fetched, install


@dataclass(frozen=True)
class Machine:
    # Debian's name for it, the kernel's, and that of its cross compiler if it needs one.
    name: str
    arch: str
    triplet: str = ""
    qemu_package: str = ""
    qemu: str = ""
    console: str = ""
    virtio_bus: str = "pci"
    page_size: int = 4096
    # As the struct module writes it.
    byte_order: str = "<"

    @property
    def foreign(self) -> bool:
        return bool(self.triplet)

    @property
    def tool_prefix(self) -> str:
        return f"{self.triplet}-" if self.foreign else ""

    def install_tools(self) -> None:
        """On first use, because the first tier and the demo need none of them."""
        if self.foreign:
            install(f"gcc-{self.triplet}", *self.qemu_package.split())

    def programs(self, rdma: bool = False) -> Path:
        """A tree of unpacked packages that the guest lays over the host's root."""
        names = ["foreign"] if self.foreign else ["guest", "rdma"] if rdma else ["guest"]
        lines = "".join((HERE / f"{name}-packages").read_text() for name in names).splitlines()
        words = [self.name if self.foreign else "native",
                 *(line for line in lines if not line.startswith("#"))]
        return fetched("programs", CACHE / "programs" / digest(words), *words) / "root"

    def compiler(self) -> list[str]:
        """For programs. A foreign one takes its libraries from the guest's tree."""
        if not self.foreign:
            return ["gcc"]
        self.install_tools()
        return [f"{self.tool_prefix}gcc", f"--sysroot={self.programs()}"]


X86 = Machine("amd64", "x86", qemu="qemu-system-x86_64 -machine q35,sata=off", console="ttyS0")
ARM64 = Machine("arm64", "arm64", "aarch64-linux-gnu")
PPC64EL = Machine("ppc64el", "powerpc", "powerpc64le-linux-gnu", "qemu-system-ppc",
                  "qemu-system-ppc64 -cpu power9 -machine pseries,x-vof=on,cap-cfpc=broken,"
                  "cap-sbbc=broken,cap-ibs=broken,cap-ccf-assist=off", "hvc0", page_size=65536)
S390X = Machine("s390x", "s390", "s390x-linux-gnu", "qemu-system-misc",
                "qemu-system-s390x -cpu max -machine s390-ccw-virtio", "ttysclp0", "ccw",
                byte_order=">")
