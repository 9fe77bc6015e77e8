# SPDX-License-Identifier: GPL-2.0
"""ynl_client.py YNL_DIRECTORY SPEC: in the guest, use the family through the kernel's own YNL
library, and print what came of it as JSON. The namespace has one interface, with a connection."""

import importlib
import json
import select
import subprocess
import sys

sys.path.insert(0, sys.argv[1])
ynl = importlib.import_module("lib")
family, listener = (ynl.YnlFamily(sys.argv[2], schema="") for _ in range(2))
listener.ntf_subscribe("monitor")


def refusal(call, name, request):
    try:
        call(name, request)
    except ynl.NlError as error:
        return [error.error, (error.nl_msg.extack or {}).get("msg", "")]


def wait_event(name):
    while not any(event["name"] == name for event in listener.async_msg_queue):
        select.select([listener.sock], [], [])
        listener.check_ntf()


messages = {name: family.dump(name, {}) for name in ("get-status", "get-peers", "get-groups")}
peer = {key: messages["get-peers"][0][key] for key in ("ifindex", "address")}
messages["one peer"] = [len(family.dump("get-peers", peer | change))
                        for change in ({}, {"address": "00" * 20})]
refusals = {case: refusal(family.do, "reset-peer", request) for case, request in {
    "no address": {"ifindex": peer["ifindex"]},
    "no interface": {"address": peer["address"]},
    "short address": peer | {"address": "00" * 19},
    "other interface": peer | {"ifindex": 1},
    "other peer": peer | {"address": "00" * 20},
    "right": peer}.items()}
refusals["dump by address"] = refusal(family.dump, "get-groups", peer)
refusals["dump by short address"] = refusal(family.dump, "get-peers", peer | {"address": "00"})
wait_event("connection-ntf")
subprocess.run(["ping", "-c1", "-W0.1", "192.0.2.99"], stdout=subprocess.DEVNULL)
wait_event("peer-error-ntf")
subprocess.run(["ip", "link", "set", "ib0", "down"], check=True)
wait_event("carrier-ntf")
for event in listener.async_msg_queue:
    messages.setdefault(event["name"], []).append(event["msg"])
print(json.dumps({"messages": messages, "refusals": refusals}, default=list))
