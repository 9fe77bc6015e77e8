# SPDX-License-Identifier: GPL-2.0
"""The linter of the layers, on small made-up trees. No guest is needed."""

import pytest

from tools import layers

CLEAN = {
    "Kbuild": "ipoib_parts := ipoib_main\nipoib_parts += ipoib_cm\n"
              "ipoib_parts += cm/conn cm/qp\nipoib_parts += common/stats\n",
    "ipoib.h": "#define warn(text) count(text)\n",
    "ipoib_main.c": "int mode __read_mostly = 1, table[2];\nLIST_HEAD(interfaces);\n"
                    "int (*hook)(void);\nstatic int state;\n"
                    "int start(void)\n{\n\treturn cm_open() + cm_ready();\n}\n",
    "ipoib_cm.c": "int cm_open(void)\n{\n\treturn conn_new();\n}\n",
    "cm/cm.h": "int cm_open(void);\n#define CM_LIMIT 4\n#define cm_each(c) for (c = 0;; c++)\n"
               "static inline int cm_ready(void)\n{\n\treturn conn_new();\n}\n",
    "cm/conn.c": "int conn_new(void)\n{\n\twarn(0);\n\treturn qp_new();\n}\n",
    "cm/conn.h": "struct conn_ops {\n\tint (*text)(void);\n};\nint conn_new(void);\n",
    "cm/qp.c": "int qp_new(void)\n{\n\treturn count(0);\n}\n",
    "common/stats.c": "__printf(1, 2) int count(const char *text, ...)\n{\n\treturn 0;\n}\n",
}


@pytest.fixture
def lint(tmp_path):
    def lint(additions):
        """What the linter says once each text is put at the start of its file."""
        for name in CLEAN | additions:
            (tmp_path / name).parent.mkdir(exist_ok=True)
            (tmp_path / name).write_text(additions.get(name, "") + CLEAN.get(name, ""))
        return list(layers.complaints(tmp_path))
    return lint


def function(statement):
    """The statement is on line 3."""
    return f"static inline void added(void)\n{{\n\t{statement};\n}}\n"


def test_calls_that_go_down_pass(lint):
    assert lint({}) == []


@pytest.mark.parametrize("statement, symbol, owner", [
    ("cm_open()", "cm_open", "ipoib_cm.c"),
    ("cm_ready()", "cm_ready", "ipoib_cm.c"),
    ("cm_each(i)", "cm_each", "ipoib_cm.c"),
    ("ops.open = &cm_open", "cm_open", "ipoib_cm.c"),
    ("puts(\"/*\"), start(), puts(\"*/\")", "start", "ipoib_main.c"),
    ("mode++", "mode", "ipoib_main.c"),
    ("table[0]++", "table", "ipoib_main.c"),
    ("hook()", "hook", "ipoib_main.c"),
    ("list_empty(&interfaces)", "interfaces", "ipoib_main.c"),
])
def test_an_upward_use_is_named_with_its_file_and_line(lint, statement, symbol, owner):
    assert lint({"cm/qp.c": function(statement)}) == [
        f"cm/qp.c:3: {symbol} of {owner}: upward, from cm/ to {owner}"]


@pytest.mark.parametrize("file, text", [
    ("cm/qp.c", "static const struct ops ops = {\n\t.close = NULL,\n\t.open = cm_open,\n};\n"),
    ("cm/qp.c", "\n\nstatic DECLARE_WORK(work, cm_open);\n"),
    ("cm/qp.c", "\n\nmodule_init(cm_open);\n"),
    ("cm/conn.h", "\n#define reopen() \\\n\tcm_open()\n"),
    ("cm/conn.h", "\n\n#define reopen cm_open\n"),
    ("cm/lone.h", function("cm_open()")),
    ("ipoib.h", function("cm_open()")),
])
def test_an_upward_use_is_found_in_tables_macros_and_headers(lint, file, text):
    (complaint,) = lint({file: text})
    assert complaint.startswith(f"{file}:3: cm_open of ipoib_cm.c: upward")


@pytest.mark.parametrize("text", [
    "/* cm_open() */\n// cm_open()\n",
    function("puts(\"\\\" cm_open()\")"),
    function("struct cm_open *p = q->cm_open + r.mode"),
    function("return CM_LIMIT"),
    function("int state = 0"),
    "struct cm_open {\n\tint mode;\n\tint (*start)(void);\n};\n",
    "TRACE_EVENT(cm_open, TP_ARGS(x));\n",
    "#define twice(mode) (2 * (mode))\n",
    "int cm_open(void);\nextern int mode;\n",
])
def test_comments_strings_types_fields_constants_and_declarations_are_not_uses(lint, text):
    assert lint({"cm/qp.c": text}) == []


def test_a_cycle_within_a_folder_is_shown_step_by_step(lint):
    (complaint,) = lint({"cm/qp.c": function("lone()"),
                         "cm/lone.h": "#define lone() conn_new()\n"})
    title, *steps = complaint.split("\n  ")
    assert title == "cycle: cm/conn.c -> cm/qp.c -> cm/lone.h -> cm/conn.c"
    assert steps == ["cm/conn.c:4: qp_new of cm/qp.c", "cm/qp.c:3: lone of cm/lone.h",
                     "cm/lone.h:1: conn_new of cm/conn.c"]


def test_ipoib_h_can_be_part_of_a_cycle_in_the_lowest_layer(lint):
    (complaint,) = lint({"common/stats.c": function("warn(0)")})
    assert "common/stats.c:3: warn of ipoib.h" in complaint and complaint.startswith("cycle")


@pytest.mark.parametrize("file", ["ipoib_new.c", "cm/new.c", "new/new.c", "new.h", "new/new.h"])
def test_a_file_that_the_list_leaves_out_fails(lint, file):
    (complaint,) = lint({file: "", "ipoib_unit.c": "", "tools/program.c": ""})
    assert complaint.startswith(f"{file}: is not")
