// SPDX-License-Identifier: MIT
/* CPython, its standard library, and what binds native code to it. */
MARK("/subprocess.py", "wait communicate _communicate", MARK_CHILD_WAIT)
MARK("/multiprocessing/", "get join wait recv", MARK_CHILD_WAIT)
MARK("/multiprocessing/", "join", MARK_CHILD_JOIN)
MARK("/multiprocessing/pool.py", "get wait next", MARK_CHILD_JOIN)
MARK("/concurrent/futures/process.py", "_chain_from_iterable_of_lists shutdown", MARK_CHILD_JOIN)
MARK("/concurrent/futures/_base.py", "result wait as_completed",
     MARK_CHILD_WAIT | MARK_JOIN | MARK_CHILD_JOIN)
MARK("/multiprocessing/process.py", "_bootstrap", MARK_CHILD_START)
MARK("/multiprocessing/resource_sharer.py", "_serve", MARK_INNER_SERVER)
MARK("/threading.py", "join _shutdown", MARK_JOIN)
MARK("/asyncio/base_events.py", "_run_once", MARK_JOIN | MARK_EVENT_LOOP)
MARK("/threading.py", "_shutdown", MARK_AT_EXIT)
MARK(NATIVE, "Py_Finalize*", MARK_AT_EXIT)
MARK("/pdb.py", "interaction", MARK_PROMPT)
MARK(NATIVE, "builtin_input* PyOS_Readline", MARK_PROMPT)
MARK("/queue.py", "get put join", MARK_QUEUE)

NAMES(NAME_ORDINARY_EXCEPTION, "StopIteration StopAsyncIteration GeneratorExit CancelledError "
			       "SystemExit Empty _queue.Empty Full QueueEmpty BlockingIOError")
NAMES(NAME_OUTERMOST_FUNCTION, "<module> _run_module_as_main _bootstrap")
NAMES(NAME_WRAPPER_FUNCTION, "*wrap* decorate* inner* _fn new_func* __call__")
NAMES(NAME_PYTHON_OBJECT, "python* libpython*")
NAMES(NAME_GIL_FUNCTION, "take_gil PyEval_RestoreThread PyEval_AcquireThread")
NAMES(NAME_PLUMBING_OBJECT, "python* libpython* libffi* _ctypes.*")
NAMES(NAME_PLUMBING_FUNCTION, "pybind11::*")
NAMES(NAME_SIGNAL_EXCEPTION, "KeyboardInterrupt")
NAMES(NAME_OPTIONAL_EXCEPTION, "ImportError ModuleNotFoundError")
NAMES(NAME_STANDARD_MODULE, "threading queue multiprocessing concurrent asyncio selectors socket ssl "
			    "subprocess runpy contextlib pathlib shutil http urllib logging")
