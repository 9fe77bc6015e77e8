# SPDX-License-Identifier: GPL-2.0
"""The linter of the layers, on small made-up trees. No guest is needed."""

import subprocess

import pytest

from tools import layers
from tests.bed.vm.build import list_symbols

CLEAN = {
    "Kbuild": "ipoib_parts := ipoib_main\nipoib_parts += ipoib_cm\n"
              "ipoib_parts += cm/conn cm/qp cm/srq\nipoib_parts += common/stats\n",
    "ipoib.h": "extern int mode;\n"
               "int cm_open(void), conn_new(void), qp_new(void), srq_new(void), count(void);\n"
               "static inline int reopen(void) { return cm_open(); }\n",
    "ipoib_main.c": "int mode;\nint start(void) { return cm_open(); }\n",
    "ipoib_cm.c": "int cm_open(void) { return conn_new(); }\n",
    "cm/conn.c": "int conn_new(void) { return qp_new() + count(); }\n",
    "cm/qp.c": "int qp_new(void) { return srq_new(); }\n",
    "cm/srq.c": "int srq_new(void) { return count(); }\n",
    "common/stats.c": "int of_the_kernel(void);\nint count(void) { return of_the_kernel(); }\n",
}


def write(top, additions):
    for name in CLEAN | additions:
        (top / name).parent.mkdir(exist_ok=True)
        (top / name).write_text(CLEAN.get(name, "") + additions.get(name, ""))


def lint(top, additions):
    """What the linter says of the calls once each text is added to its file."""
    write(top, additions)
    for source in top.rglob("*.c"):
        subprocess.run(["gcc", "-c", "-include", top / "ipoib.h", source], cwd=source.parent,
                       check=True)
    return list(layers.calls(top, list_symbols(top, CLEAN)))


def test_calls_that_go_down_pass(tmp_path):
    assert lint(tmp_path, {"cm/qp.c": "static int start;\nint *own = &start;\n"}) == []
    assert list(layers.strays(tmp_path)) == []


@pytest.mark.parametrize("text, symbol, owner", [
    ("int added(void) { return cm_open(); }", "cm_open", "ipoib_cm.c"),
    ("int added(void) { return reopen(); }", "cm_open", "ipoib_cm.c"),
    ("int (*added)(void) = cm_open;", "cm_open", "ipoib_cm.c"),
    ("int added(void) { return mode; }", "mode", "ipoib_main.c"),
], ids=["call", "through_an_inline_function", "pointer", "variable"])
def test_an_upward_use_is_named_with_its_file(tmp_path, text, symbol, owner):
    assert lint(tmp_path, {"cm/qp.c": text}) == [
        f"cm/qp.c: {symbol} of {owner}: upward, from cm/ to {owner}"]


def test_a_cycle_within_a_folder_is_shown_step_by_step(tmp_path):
    (complaint,) = lint(tmp_path, {"cm/srq.c": "int added(void) { return conn_new(); }"})
    assert complaint.split("\n  ") == [
        "cycle: cm/conn.c -> cm/qp.c -> cm/srq.c -> cm/conn.c", "cm/conn.c: qp_new of cm/qp.c",
        "cm/qp.c: srq_new of cm/srq.c", "cm/srq.c: conn_new of cm/conn.c"]


@pytest.mark.parametrize("file", ["ipoib_new.c", "cm/new.c", "new/new.c", "new.h", "new/new.h"])
def test_a_file_that_the_list_leaves_out_fails(tmp_path, file):
    write(tmp_path, {file: "", "cm/conn.h": "", "ipoib_unit.c": "", "tools/program.c": ""})
    (complaint,) = layers.strays(tmp_path)
    assert complaint.startswith(f"{file}: is not")
