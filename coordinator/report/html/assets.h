/* SPDX-License-Identifier: MIT */
/* Files that the assembler copies into the program. mk/web.mk rebuilds it when one changes. */
#pragma once

#define ASSET_FILE(path) ".incbin \"" path "\"\n"

/** Define @name as the text of one or more ASSET_FILE()s, with paths from the top of the tree. */
#define ASSET_DEFINE(name, files)                                                           \
	__asm__(".pushsection .rodata\n.globl " #name "\n.hidden " #name "\n.type " #name   \
		", %object\n" #name ":\n" files ".byte 0\n.size " #name ", . - " #name "\n" \
		".popsection\n")

/* The style and the script of a report. The script only defines things, such as renderReport(). */
extern const char asset_report_style[];
extern const char asset_report_script[];

/* What starts a report that is a file of its own. */
extern const char asset_file_script[];
