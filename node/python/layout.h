/* SPDX-License-Identifier: MIT */
/* Where each version of CPython keeps things. scripts/python_layout.py writes the table. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Offsets in bytes, unless a comment says otherwise; 0 where a version has no such field. */
struct python_offsets {
	int32_t runtime_interpreters;
	int32_t runtime_gil; /* up to 3.11 */
	int32_t interpreter_next;
	int32_t interpreter_threads;
	int32_t interpreter_modules;
	int32_t interpreter_gil; /* from 3.12: a pointer */
	int32_t gil_holder;
	int32_t gil_locked;
	int32_t gil_size;

	int32_t thread_next;
	int32_t thread_id; /* a pthread_t */
	int32_t thread_native_id;
	int32_t thread_frame;
	int32_t thread_cframe;
	int32_t cframe_frame;
	int32_t cframe_previous;

	int32_t frame_previous;
	int32_t frame_code;
	int32_t frame_instruction;
	int32_t frame_marker;
	int32_t frame_globals;
	int32_t frame_locals;
	int32_t frame_code_copy; /* free-threaded 3.14: which copy of the bytecode it runs */

	int32_t code_file;
	int32_t code_name;
	int32_t code_flags;
	int32_t code_first_line;
	int32_t code_lines;
	int32_t code_bytecode;
	int32_t code_first_traceable;
	int32_t code_copies;
	int32_t code_global_names;
	int32_t code_local_names;
	int32_t code_cell_names; /* up to 3.10; later they are among the local names */
	int32_t code_free_names;

	int32_t object_type;
	int32_t object_size;
	int32_t object_dict;   /* negative: before an instance whose dict is managed */
	int32_t object_values; /* 3.11 and 3.12: likewise, its attributes while it has no dict */
	int32_t type_basic_size;
	int32_t type_flags;
	int32_t type_dict_offset;
	int32_t type_keys;

	int32_t text_length;
	int32_t text_state;
	int32_t text_kind_bit; /* the number of the bit at which kind, compact and ascii start */
	int32_t text_ascii_data;
	int32_t text_compact_data;
	int32_t bytes_data;
	int32_t tuple_items;
	int32_t long_digits; /* the word before them has the size and the sign */
	int32_t float_value;
	int32_t cell_value;
	int32_t module_dict;

	int32_t dict_keys;
	int32_t dict_values;
	int32_t keys_size; /* slots; from 3.11, a byte with the log2 of the size of the indices */
	int32_t keys_kind;
	int32_t keys_count;
	int32_t keys_indices;
	int32_t values_items;

	int32_t type_name;
	int32_t type_base;
	int32_t list_items;
	int32_t set_mask;
	int32_t set_table;

	int32_t thread_dict;
	int32_t thread_size;  /* from 3.13: of its public part, from whose end the next two count */
	int32_t thread_loop;  /* the event loop that it runs */
	int32_t thread_tasks; /* from 3.14: the head of a ring of the tasks that it has made */

	int32_t generator_frame; /* up to 3.10 a pointer; later the frame itself */
	int32_t generator_state; /* a signed byte; in 3.10 it is in the frame */
	int32_t state_created;	 /* its values: those between these two mean suspended */
	int32_t state_running;
	int32_t frame_stack;	   /* 3.10: a pointer; from 3.11 the stack follows the locals */
	int32_t frame_stack_top;   /* 3.9 and from 3.14: a pointer past the last value */
	int32_t frame_stack_depth; /* otherwise */

	int32_t thread_handler; /* the innermost of a list, with an entry for each running generator
				 */
	int32_t handler_exception;
	int32_t handler_previous;
	int32_t exception_arguments;
	int32_t exception_traceback;
	int32_t exception_context;
	int32_t exception_cause;
	int32_t os_error_file;
	int32_t traceback_next;
	int32_t traceback_frame;
	int32_t traceback_instruction;
	int32_t frame_object_frame; /* from 3.11: a traceback has an object that points to the frame
				     */
};

struct python_layout {
	uint8_t minor;
	bool free_threaded;
	struct python_offsets offsets;
	/*
	 * From 3.13 an interpreter publishes some offsets itself, and those of its largest structs
	 * move between patch releases. This is where in _PyRuntime each is found, or 0.
	 */
	struct python_offsets published;
};

extern const struct python_layout python_layouts[];
extern const size_t python_layout_count;
