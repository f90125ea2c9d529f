# SPDX-License-Identifier: MIT
"""Derive the rows of node/python/layout_table.c from the headers of installed CPythons.

    python3 scripts/python_layout.py PYTHON... > new.c && mv new.c node/python/layout_table.c

The present rows of other versions are kept, so adding a release takes only that release.
"""

from __future__ import annotations

import re
import subprocess
import sys
import tempfile
import textwrap
from pathlib import Path
from typing import NamedTuple

TABLE = Path(__file__).resolve().parents[1] / "node" / "python" / "layout_table.c"
NEWEST = 99
ROW = re.compile(r"\t\{ \.minor = (\d+), \.free_threaded = (\d),\n.*?\n\t\},\n", re.DOTALL)


class Field(NamedTuple):
    name: str
    source: str  # "TYPE.member", or a C expression in parentheses
    first: int = 9
    last: int = NEWEST
    published: str = ""  # its member in _Py_DebugOffsets, which begins with 3.13
    free_threaded_only: bool = False


RUNTIME, INTERPRETER, THREAD = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
OLD_FRAME, FRAME, CODE = "PyFrameObject", "_PyInterpreterFrame", "PyCodeObject"
WHOLE_THREAD = "_PyThreadStateImpl"
GIL, KEYS = "struct _gil_runtime_state", "PyDictKeysObject"

FIELDS = [
    Field("runtime_interpreters", f"{RUNTIME}.interpreters.head",
          published="runtime_state.interpreters_head"),
    Field("runtime_gil", f"{RUNTIME}.ceval.gil", last=11),
    Field("interpreter_next", f"{INTERPRETER}.next", published="interpreter_state.next"),
    Field("interpreter_threads", f"{INTERPRETER}.tstate_head", last=10),
    Field("interpreter_threads", f"{INTERPRETER}.threads.head", 11,
          published="interpreter_state.threads_head"),
    Field("interpreter_modules", f"{INTERPRETER}.modules", last=11),
    Field("interpreter_modules", f"{INTERPRETER}.imports.modules", 12,
          published="interpreter_state.imports_modules"),
    Field("interpreter_gil", f"{INTERPRETER}.ceval.gil", 12,
          published="interpreter_state.ceval_gil"),
    Field("gil_holder", f"{GIL}.last_holder"),
    Field("gil_locked", f"{GIL}.locked"),
    Field("gil_size", f"(sizeof({GIL}))"),
    Field("thread_next", f"{THREAD}.next", published="thread_state.next"),
    Field("thread_id", f"{THREAD}.thread_id", published="thread_state.thread_id"),
    Field("thread_native_id", f"{THREAD}.native_thread_id", 11,
          published="thread_state.native_thread_id"),
    Field("thread_frame", f"{THREAD}.frame", last=10),
    Field("thread_frame", f"{THREAD}.current_frame", 13, published="thread_state.current_frame"),
    Field("thread_cframe", f"{THREAD}.cframe", 10, 12),
    Field("cframe_frame", "_PyCFrame.current_frame", 11, 12),
    Field("cframe_previous", "CFrame.previous", 10, 10),
    Field("cframe_previous", "_PyCFrame.previous", 11, 11),
    Field("frame_previous", f"{OLD_FRAME}.f_back", last=10),
    Field("frame_previous", f"{FRAME}.previous", 11, published="interpreter_frame.previous"),
    Field("frame_code", f"{OLD_FRAME}.f_code", last=10),
    Field("frame_code", f"{FRAME}.f_code", 11, 12),
    Field("frame_code", f"{FRAME}.f_executable", 13, published="interpreter_frame.executable"),
    Field("frame_instruction", f"{OLD_FRAME}.f_lasti", last=10),
    Field("frame_instruction", f"{FRAME}.prev_instr", 11, 12),
    Field("frame_instruction", f"{FRAME}.instr_ptr", 13, published="interpreter_frame.instr_ptr"),
    Field("frame_marker", f"{FRAME}.is_entry", 11, 11),
    Field("frame_marker", f"{FRAME}.owner", 12, published="interpreter_frame.owner"),
    Field("frame_globals", f"{OLD_FRAME}.f_globals", last=10),
    Field("frame_globals", f"{FRAME}.f_globals", 11),
    Field("frame_locals", f"{OLD_FRAME}.f_localsplus", last=10),
    Field("frame_locals", f"{FRAME}.localsplus", 11, published="interpreter_frame.localsplus"),
    Field("frame_code_copy", f"{FRAME}.tlbc_index", 14, free_threaded_only=True),
    Field("code_file", f"{CODE}.co_filename", published="code_object.filename"),
    Field("code_name", f"{CODE}.co_name", published="code_object.name"),
    Field("code_flags", f"{CODE}.co_flags"),
    Field("code_first_line", f"{CODE}.co_firstlineno", published="code_object.firstlineno"),
    Field("code_lines", f"{CODE}.co_lnotab", last=9),
    Field("code_lines", f"{CODE}.co_linetable", 10, published="code_object.linetable"),
    Field("code_bytecode", f"{CODE}.co_code_adaptive", 11,
          published="code_object.co_code_adaptive"),
    Field("code_first_traceable", f"{CODE}._co_firsttraceable", 11),
    Field("code_copies", f"{CODE}.co_tlbc", 14, free_threaded_only=True),
    Field("code_global_names", f"{CODE}.co_names"),
    Field("code_local_names", f"{CODE}.co_varnames", last=10),
    Field("code_local_names", f"{CODE}.co_localsplusnames", 11),
    Field("code_cell_names", f"{CODE}.co_cellvars", last=10),
    Field("code_free_names", f"{CODE}.co_freevars", last=10),
    Field("object_type", "PyObject.ob_type"),
    Field("object_size", "PyVarObject.ob_size"),
    Field("object_dict", "(BEFORE(_PyObject_ManagedDictPointer))", 11, 11),
    Field("object_dict", "(BEFORE(_PyObject_DictOrValuesPointer))", 12, 12),
    Field("object_dict", "(MANAGED_DICT_OFFSET)", 13),
    Field("object_values", "(BEFORE(_PyObject_ValuesPointer))", 11, 11),
    Field("object_values", "(BEFORE(_PyObject_DictOrValuesPointer))", 12, 12),
    Field("type_basic_size", "PyTypeObject.tp_basicsize"),
    Field("type_flags", "PyTypeObject.tp_flags"),
    Field("type_dict_offset", "PyTypeObject.tp_dictoffset"),
    Field("type_keys", "PyHeapTypeObject.ht_cached_keys"),
    Field("text_length", "PyASCIIObject.length"),
    Field("text_state", "PyASCIIObject.state"),
    Field("text_kind_bit", "(kind_bit())"),
    Field("text_ascii_data", "(sizeof(PyASCIIObject))"),
    Field("text_compact_data", "(sizeof(PyCompactUnicodeObject))"),
    Field("bytes_data", "PyBytesObject.ob_sval"),
    Field("tuple_items", "PyTupleObject.ob_item"),
    Field("long_digits", "PyLongObject.ob_digit", last=11),
    Field("long_digits", "PyLongObject.long_value.ob_digit", 12),
    Field("float_value", "PyFloatObject.ob_fval"),
    Field("cell_value", "PyCellObject.ob_ref"),
    Field("module_dict", "(sizeof(PyObject))", last=9),
    Field("module_dict", "PyModuleObject.md_dict", 10),
    Field("dict_keys", "PyDictObject.ma_keys"),
    Field("dict_values", "PyDictObject.ma_values"),
    # Before 3.11 these are in Objects/dict-common.h, which is not installed.
    Field("keys_size", "(8)", last=10),
    Field("keys_count", "(32)", last=10),
    Field("keys_indices", "(40)", last=10),
    Field("keys_size", f"{KEYS}.dk_log2_index_bytes", 11),
    Field("keys_kind", f"{KEYS}.dk_kind", 11),
    Field("keys_count", f"{KEYS}.dk_nentries", 11),
    Field("keys_indices", f"{KEYS}.dk_indices", 11),
    Field("values_items", "PyDictValues.values", 11),
    Field("type_name", "PyTypeObject.tp_name"),
    Field("type_base", "PyTypeObject.tp_base"),
    Field("list_items", "PyListObject.ob_item"),
    Field("set_mask", "PySetObject.mask"),
    Field("set_table", "PySetObject.table"),
    Field("thread_dict", f"{THREAD}.dict", last=12),
    Field("thread_size", f"(sizeof({THREAD}))", 13, published="thread_state.size"),
    Field("thread_loop", f"(offsetof({WHOLE_THREAD}, asyncio_running_loop) - sizeof({THREAD}))",
          13),
    Field("thread_tasks", f"(offsetof({WHOLE_THREAD}, asyncio_tasks_head) - sizeof({THREAD}))", 14),
    Field("generator_frame", "PyGenObject.gi_frame", last=10),
    Field("generator_frame", "PyGenObject.gi_iframe", 11),
    Field("generator_state", f"{OLD_FRAME}.f_state", 10, 10),
    Field("generator_state", "PyGenObject.gi_frame_state", 11),
    Field("state_created", "(FRAME_CREATED)", 10),
    Field("state_running", "(FRAME_EXECUTING)", 10),
    Field("frame_stack", f"{OLD_FRAME}.f_valuestack", 10, 10),
    Field("frame_stack_top", f"{OLD_FRAME}.f_stacktop", last=9),
    Field("frame_stack_top", f"{FRAME}.stackpointer", 14),
    Field("frame_stack_depth", f"{OLD_FRAME}.f_stackdepth", 10, 10),
    Field("frame_stack_depth", f"{FRAME}.stacktop", 11, 13),
    Field("thread_handler", f"{THREAD}.exc_info"),
    Field("handler_exception", "_PyErr_StackItem.exc_value"),
    Field("handler_previous", "_PyErr_StackItem.previous_item"),
    Field("exception_arguments", "PyBaseExceptionObject.args"),
    Field("exception_traceback", "PyBaseExceptionObject.traceback"),
    Field("exception_context", "PyBaseExceptionObject.context"),
    Field("exception_cause", "PyBaseExceptionObject.cause"),
    Field("os_error_file", "PyOSErrorObject.filename"),
    Field("traceback_next", "PyTracebackObject.tb_next"),
    Field("traceback_frame", "PyTracebackObject.tb_frame"),
    Field("traceback_instruction", "PyTracebackObject.tb_lasti"),
    Field("frame_object_frame", f"{OLD_FRAME}.f_frame", 11),
]  # fmt: skip

HEADERS = [
    "runtime",
    "pystate",
    "interp",
    "frame",
    "interpframe_structs",
    "object",
    "dict",
    "moduleobject",
]
PROGRAM = """
#include <stddef.h>
#define BEFORE(pointer) ((char *)pointer(&objects[8]) - (char *)&objects[8])
static PyObject objects[16];
static int kind_bit(void)
{
    PyASCIIObject text = { .state.kind = 1 };
    unsigned state;
    memcpy(&state, &text.state, sizeof(state));
    return __builtin_ctz(state);
}
int main(void)
{
"""


def describe(python: str) -> tuple[int, bool, Path]:
    script = (
        "import sys, sysconfig as s; print(sys.version_info[1],"
        " s.get_config_var('Py_GIL_DISABLED') or 0, s.get_path('include'))"
    )
    minor, free, include = subprocess.check_output([python, "-c", script], text=True).split(" ", 2)
    return int(minor), free == "1", Path(include.strip())


def evaluate(include: Path, free: bool, expressions: list[str]) -> list[int]:
    """Compile and run a program that prints each C expression."""
    headers = ["Python.h", "frameobject.h", *(f"internal/pycore_{name}.h" for name in HEADERS)]
    source = "".join(f"#include <{name}>\n" for name in headers if (include / name).exists())
    source += PROGRAM + "".join(f'printf("%ld\\n", (long){text});\n' for text in expressions) + "}"
    with tempfile.TemporaryDirectory() as folder:
        program = f"{folder}/layout"
        command = ["cc", "-O1", "-w", "-DNDEBUG", "-DPy_BUILD_CORE", f"-I{include}"]
        command += [f"-I{include}/internal", f"-I{include}/internal/mimalloc"]
        command += ["-DPy_GIL_DISABLED=1"] if free else []
        subprocess.run([*command, "-xc", "-", "-o", program], input=source, text=True, check=True)
        return [int(line) for line in subprocess.check_output([program]).split()]


def members(label: str, expressions: dict[str, str], include: Path, free: bool) -> str:
    values = evaluate(include, free, list(expressions.values())) if expressions else []
    pairs = " ".join(f".{name}~=~{value}," for name, value in zip(expressions, values, strict=True))
    lines = [f"\t\t{line}\n".replace("~", " ") for line in textwrap.wrap(pairs, 84)]
    return f"\t  .{label} = {{\n{''.join(lines)}\t  }},\n" if lines else ""


def derive(minor: int, free: bool, include: Path) -> str:
    offsets, published = {}, {}
    for field in FIELDS:
        if field.first <= minor <= field.last and (free or not field.free_threaded_only):
            is_member = not field.source.startswith("(")
            owner, _, member = field.source.partition(".")
            offsets[field.name] = f"offsetof({owner}, {member})" if is_member else field.source
            if field.published and minor >= 13:
                published[field.name] = f"offsetof(_Py_DebugOffsets, {field.published})"
    row = f"\t{{ .minor = {minor}, .free_threaded = {int(free)},\n"
    row += members("offsets", offsets, include, free)
    return row + members("published", published, include, free) + "\t},\n"


def main() -> int:
    if len(sys.argv) < 2 or sys.argv[1].startswith("-"):
        print(__doc__, file=sys.stderr)
        return 2
    rows = {(int(row[1]), int(row[2])): row[0] for row in ROW.finditer(TABLE.read_text())}
    for minor, free, include in map(describe, sys.argv[1:]):
        # The two builds have the same headers, but for one line of pyconfig.h.
        for variant in {free, minor >= 13}:
            rows[minor, variant] = derive(minor, variant, include)
    print("// SPDX-License-Identifier: MIT")
    print("/* Written by scripts/python_layout.py from each version's headers. Do not edit. */")
    print('#include "node/python/layout.h"\n\n/* clang-format off */')
    print("const struct python_layout python_layouts[] = {")
    print("".join(rows[key] for key in sorted(rows)) + "};\n/* clang-format on */\n")
    print("const size_t python_layout_count = sizeof(python_layouts) / sizeof(*python_layouts);")
    return 0


if __name__ == "__main__":
    sys.exit(main())
