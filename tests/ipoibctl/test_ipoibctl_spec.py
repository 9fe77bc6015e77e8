# SPDX-License-Identifier: GPL-2.0
"""The netlink family's YNL spec, against the header, the kernel's schema and the running driver."""

import errno
import importlib
import re
import subprocess

import pytest

from ctl import wait_peer
from marks import second_tier
from recovery import build, set_neighbours
from tests.bed.vm import traffic
from tests.bed.vm.cache import CHECKOUT, install, kernel_source

SPEC = CHECKOUT / "Documentation/netlink/ipoib.yaml"
HEADER = CHECKOUT / "common/uapi.h"


def library(name):
    install(f"python3-{name}")
    importlib.invalidate_caches()
    return importlib.import_module(name)


@pytest.fixture(scope="module")
def spec():
    return library("yaml").safe_load(SPEC.read_text())


def c_name(name):
    return name.upper().replace("-", "_")


def constants(header, directory):
    """Every name that the header defines, with the value that the compiler gives it."""
    code = re.sub(r"/\*.*?\*/", "", header, flags=re.DOTALL)
    names = set(re.findall(r"\bIPOIB_\w+", code)) - {"IPOIB_UAPI_H", "IPOIB_A_MAX"}
    prints = "".join(f'printf(_Generic({name}, char *: "{name} %s\\n", default: "{name} %d\\n"), '
                     f"{name});" for name in names)
    subprocess.run(["gcc", "-w", "-o", directory / "print", "-x", "c", "-"], text=True, check=True,
                   input=f"#include <stdio.h>\n{header}\nint main(void) {{ {prints} }}")
    lines = subprocess.check_output(directory / "print", text=True).splitlines()
    return dict(line.split() for line in lines)


def types(header):
    """As the comment on each attribute gives them."""
    found = re.findall(r"^\t(IPOIB_A_\w+),\s*/\* (\w+)", header, re.MULTILINE)
    return {name: "binary" if word.isdigit() else word for name, word in found}


def numbered(prefix, items):
    assert not any("value" in item for item in items)
    names = ["unspec", *(item["name"] for item in items)]
    return {c_name(prefix + name): number for number, name in enumerate(names)}


def test_header_has_exactly_the_specs_names_numbers_and_types(spec, tmp_path):
    main, operations = spec["attribute-sets"][0], spec["operations"]
    expected = {c_name(spec["c-family-name"]): spec["name"],
                c_name(spec["c-version-name"]): spec["version"]}
    expected |= {c_name(group["c-define-name"]): group["name"]
                 for group in spec["mcast-groups"]["list"]}
    expected |= numbered(main["name-prefix"], main["attributes"])
    expected |= numbered(operations["name-prefix"], operations["list"])
    expected |= {c_name(f"{spec['name']}-{flags['name']}-{name}"): 1 << bit
                 for flags in spec["definitions"] for bit, name in enumerate(flags["entries"])}
    header = HEADER.read_text()
    assert constants(header, tmp_path) == {name: str(value) for name, value in expected.items()}
    assert types(header) == {c_name(main["name-prefix"] + each["name"]): each["type"]
                             for each in main["attributes"] if each["type"] != "pad"}


@second_tier
def test_spec_fits_the_kernels_schema(spec):
    schema = (kernel_source() / f"Documentation/netlink/{spec['protocol']}.yaml").read_text()
    library("jsonschema").Draft7Validator(library("yaml").safe_load(schema)).validate(spec)


@second_tier
def test_the_kernels_ynl_library_can_use_the_driver_by_the_spec(spec, fabric):
    a, b = build(fabric, "ours", "ours")
    traffic.tcp(a, b, b.ipv4, size=1000)
    wait_peer(a, b, state="connected")
    set_neighbours(a, {"192.0.2.99": "00:00:00:99:fe:80" + ":00" * 13 + ":99"})
    ynl = kernel_source() / "tools/net/ynl"
    answer = a.run(["python3", "tests/helpers/ynl_client.py", ynl, SPEC]).json()

    for operation in spec["operations"]["list"]:
        if described := operation.get("event") or operation.get("dump", {}).get("reply"):
            seen = set().union(*answer["messages"][operation["name"]]) - {"pad"}
            absent_when_well = {"last-error", "error-age-ms", "ud-path-reason", "round-trip-us"}
            assert set(described["attributes"]) - absent_when_well <= seen
            assert seen <= set(described["attributes"])
    peer, = answer["messages"]["get-peers"]
    assert peer["lid"] == b.adapter.lid and "two-way" in peer["connection"][0]["caps"]

    assert answer["messages"]["one peer"] == [1, 0]

    misplaced = [errno.EINVAL, "Only a dump of peers takes an address, of 20 bytes"]
    incomplete = [errno.EINVAL, "An interface index and a 20-byte address are needed"]
    assert answer["refusals"] == {
        "no address": incomplete, "no interface": incomplete, "short address": incomplete,
        "other interface": [errno.ENODEV, "Not an interface of this IPoIB driver"],
        "other peer": [errno.ENOENT, "The interface has no such peer"],
        "dump by address": misplaced, "dump by short address": misplaced, "right": None}
