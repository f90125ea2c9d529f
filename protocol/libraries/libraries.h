/* SPDX-License-Identifier: MIT */
/*
 * What hangdx knows about each library by name. Each has one file here, listed in all.inc, with
 * rows of these kinds:
 *
 *   CALL(file, functions, kind, name)  A thread in such a frame waits for other ranks, or for a
 *                                      GPU. @name is what reports call it; NULL for its own.
 *   MARK(file, functions, marks)       Anything else that a frame says about its thread.
 *   NAMES(role, names)                 Threads, arguments, shared objects and the like.
 *   WORKER(file, function, library, rank, size, address)
 *                                      A process in this function is a worker of @library. The
 *                                      others are paths from its local variables, or "": to the
 *                                      rank, size and init method of the group that it will join.
 *   COMMANDS(file, function, path)     A number, by its path from the local variables of this
 *                                      function, that changes with each command of a server.
 *   STEP(class, path)                  The training step, by its path from an instance of this
 *                                      class. Where several rows fit one object, it is their sum.
 *   BACKEND(name, traits)              A backend, as the Flight Recorder names it.
 *   TIMEOUT_FUNCTIONS(object, death, ...)
 *                                      Up to four symbols of a shared object. Each is entered
 *                                      before a communicator is aborted, and never while all is
 *                                      well. A watch puts a probe on them. @death is an enum
 *                                      watchdog_death.
 *   LOG_LINE(text, also, backend, kind)
 *                                      A line of a log that has both texts tells of a timeout.
 *                                      protocol/watchdog_line.h has the kinds.
 *
 * @file is part of the path of a Python file, or NATIVE. @functions and @names are words with
 * spaces between them. A word may end in *, and then it may also begin with one.
 *
 * Write a C++ function demangled and with no parameters, as "c10d::Work::wait", and a Python method
 * with no class. Only frames below the user's innermost one can be the call. Of several, the
 * outermost counts, but one of kind CALL_WORK yields to a wait for other ranks inside it.
 */
#pragma once

#include <stdbool.h>

/* The backend of the operations that are read from NCCL itself. */
#define LIBRARY_NCCL "nccl"

enum call_kind {
	CALL_NONE,
	CALL_COLLECTIVE,
	CALL_SEND,
	CALL_RECV,
	CALL_TRANSFER,	 /* sends or receives, with peers that no frame tells */
	CALL_WORK,	 /* a handle of an operation of any kind */
	CALL_RENDEZVOUS, /* setting a group up */
	CALL_STORE,	 /* a key, which anything may set */
	CALL_TEARDOWN,
	CALL_GPU,  /* the device, which may be running a collective or any other kernel */
	CALL_POLL, /* asks whether an operation has finished, and returns at once */
};

struct library_call {
	const char *name; /* "all_reduce", "MPI_Recv" */
	enum call_kind kind;
};

enum frame_mark {
	MARK_LOADER_WAIT = 1 << 0, /* for a batch from a worker process */
	MARK_LOADER_WORK = 1 << 1, /* making a batch */
	MARK_CHILD_WAIT = 1 << 2,
	MARK_CHILD_START = 1 << 3, /* frames beyond this one were copied from the parent by fork */
	MARK_JOIN = 1 << 4,
	MARK_AT_EXIT = 1 << 5,
	MARK_PROMPT = 1 << 6,
	MARK_BACKWARD = 1 << 7, /* the autograd engine, which does its work on other threads */
	MARK_QUEUE = 1 << 8,
	MARK_COMPILE = 1 << 9,
	MARK_BACKWARD_WORK = 1 << 10, /* one of those threads has a node of the graph in hand */
	MARK_LAUNCH = 1 << 11,	      /* it hands work to the GPU, and blocks on a full queue */
	MARK_NCCL = 1 << 12,	      /* it issues an operation, which may first have to connect */
	MARK_WATCHDOG = 1 << 13,      /* the thread that notices what the GPU begins and finishes */
	MARK_CHILD_JOIN = 1 << 14,    /* it waits for its workers to end, or for their results */
	MARK_DISPATCH = 1 << 15,      /* a runtime, which runs the program on threads of its own */
	MARK_TASK_WAIT = 1 << 16,     /* for a task, which may run on any host */
	MARK_MESSAGE_WAIT = 1 << 17,  /* from another process, through shared memory; it may spin */
	MARK_REQUEST_WAIT = 1 << 18,  /* a server has nothing to do */
	MARK_COMMAND_LOOP = 1 << 19,  /* a worker is idle, if this is its innermost Python frame */
	MARK_EVENT_LOOP = 1 << 20,
	MARK_SAVING = 1 << 21,	/* a checkpoint or a model */
	MARK_LOADING = 1 << 22, /* likewise */
	MARK_EVALUATING = 1 << 23,
	MARK_FORWARD = 1 << 24,	     /* of a model */
	MARK_LOADER_IDLE = 1 << 25,  /* a worker waits for a task, unless it is making a batch */
	MARK_INNER_SERVER = 1 << 26, /* it listens only for the program's own processes */
};

enum name_role {
	/* Arguments of a CALL */
	NAME_DESTINATION_ARGUMENT,
	NAME_SOURCE_ARGUMENT,
	NAME_TAG_ARGUMENT,
	NAME_ROOT_ARGUMENT,
	/* Operations and calls */
	NAME_EQUAL_SIZE_COLLECTIVE,	 /* all members must pass as many elements of one type */
	NAME_EQUAL_ARGUMENTS_COLLECTIVE, /* and here, the very same arguments */
	NAME_CALL_KNOWN_BY_LINE,	 /* one Python line may make several that differ */
	NAME_FINAL_CALL,		 /* after it, a rank takes part in nothing */
	NAME_POSTING_CALL, /* it issues a transfer, and leaves the wait for it until later */
	NAME_COMMUNICATION_KERNEL, /* its time is mostly spent waiting for other ranks */
	/* Exceptions */
	NAME_ORDINARY_EXCEPTION, /* it steers a program that works */
	NAME_TIMEOUT_EXCEPTION,	 /* it only tells that other ranks have not answered */
	NAME_NATIVE_EXCEPTION,	 /* native code gives it for any failure, of a wait too */
	NAME_FAILED_WAIT_MESSAGE,
	NAME_SIGNAL_EXCEPTION,	 /* a signal has raised it, wherever the program was */
	NAME_LAUNCHER_EXCEPTION, /* a launcher raises it, once a rank has failed */
	NAME_OPTIONAL_EXCEPTION, /* programs often print it, and go on */
	/* Parts of messages, with | between them, for library_text_has() */
	NAME_PEER_ERROR_TEXT,
	NAME_OWN_ERROR_TEXT, /* even if a collective raises it */
	NAME_SIGNAL_ERROR_TEXT,
	/* The first part of a path that py-spy has shortened */
	NAME_KNOWN_PACKAGE,
	NAME_STANDARD_MODULE,

	/* Threads */
	NAME_BACKWARD_THREAD,
	NAME_COLLECTIVE_THREAD, /* it wakes only for collectives */
	NAME_GROUP_THREAD,	/* a process that has one is in a process group */
	/* Executables and shared objects */
	NAME_PYTHON_OBJECT,
	NAME_PYTORCH_OBJECT,
	NAME_MPI_OBJECT,
	NAME_CUDA_DRIVER_OBJECT,
	NAME_NCCL_OBJECT,
	NAME_STATIC_NCCL_OBJECT, /* NCCL may be linked into it */
	NAME_C_LIBRARY_OBJECT,
	/* Frames */
	NAME_COMMUNICATION_FILE, /* the arguments of its functions are worth reading */
	NAME_GIL_FUNCTION, /* it takes the GIL, and waits for that in a NAME_TIMED_WAIT_FUNCTION */
	NAME_TIMED_WAIT_FUNCTION,
	NAME_TRANSPORT_FUNCTION, /* its epoll set has the connections to other ranks */
	NAME_ALIAS_FUNCTION,	 /* it is another name, with one letter before it */
	NAME_FRAMEWORK_FILE,	 /* never the job's own code, even if nothing else is */
	NAME_OUTERMOST_FUNCTION, /* a traceback that begins there has ended a program */
	NAME_WRAPPER_FUNCTION,	 /* a library's Python function that only passes a call on */
	NAME_PLUMBING_OBJECT,	 /* it only runs the interpreter, binds to it or starts a thread */
	NAME_PLUMBING_FUNCTION,	 /* likewise */
	NAME_FRAMEWORK_OBJECT,	 /* its threads work only on what other threads give them */
	NAME_RUNTIME_OBJECT,
	NAME_KERNEL_PLUMBING, /* it only enters the kernel or switches tasks */
	NAME_KERNEL_SLEEP,    /* it says nothing that the C library's frame does not */
};

/** A backend with no row has none of these. */
enum backend_trait {
	BACKEND_ON_GPU = 1 << 0,   /* the host only queues an operation, and polls for its end */
	BACKEND_ON_HOST = 1 << 1,  /* its own threads run it, while the caller sleeps */
	BACKEND_IN_ORDER = 1 << 2, /* the oldest unfinished operation holds up the rest */
	BACKEND_RETIRES_BY_WATCHDOG = 1 << 3, /* what that thread is not given stays unfinished */
	BACKEND_HAS_WORK_QUEUES = 1 << 4,     /* as node/collectives/work_queue.h reads them */
};

/* @file is NULL for a native frame. A Python @function may have its class before it. */

/** The call that such a frame is, or one of kind CALL_NONE. Its name may point into @function. */
struct library_call library_find_call(const char *file, const char *function);

/** The enum frame_mark bits of such a frame. */
unsigned int library_find_marks(const char *file, const char *function);

bool library_name_is(enum name_role role, const char *name);

bool library_text_has(enum name_role role, const char *text);
bool library_backend_is(const char *backend, enum backend_trait trait);

static inline bool call_is_transfer(enum call_kind kind)
{
	return kind == CALL_SEND || kind == CALL_RECV || kind == CALL_TRANSFER;
}
