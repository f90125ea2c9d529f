// SPDX-License-Identifier: MIT
/*
 * The report as one file that needs no network. The view travels gzipped and in base64, so nothing
 * of a job's can end the element that holds it.
 */
#include "coordinator/report/format.h"
#include "coordinator/report/gzip.h"
#include "coordinator/report/html/assets.h"
#include "coordinator/report/label.h"
#include "coordinator/report/markup.h"

#define POLICY                                                                                \
	"default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; img-src " \
	"data:; base-uri 'none'; form-action 'none'; require-trusted-types-for 'script'"

static void put_base64(FILE *out, const uint8_t *bytes, size_t size)
{
	static const char digits[] =
		"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

	for (size_t at = 0; at < size; at += 3) {
		uint32_t group = 0;

		for (size_t i = 0; i < 3; i++)
			group = group << 8 | (at + i < size ? bytes[at + i] : 0);
		for (size_t i = 0; i < 4; i++)
			fputc(at + i <= size ? digits[group >> (18 - 6 * i) & 63] : '=', out);
	}
}

void html_write(const struct report *report)
{
	const char *view = report_nested(report, view_write);
	size_t size;
	const uint8_t *packed = gzip_bytes(report->arena, view, strlen(view), &size);
	FILE *out = report->out;

	fputs("<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
	      "<meta http-equiv=\"Content-Security-Policy\" content=\"" POLICY "\">\n"
	      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
	      "<link rel=\"icon\" href=\"data:,\">\n<title>",
	      out);
	markup_put(out, label_title(report->arena, report->capture, report->verdict));
	fprintf(out, "</title>\n<style>\n%s</style>\n", asset_report_style);

	/* The script replaces this. Mail clients and ticket systems often run none. */
	fputs("<main><pre id=\"plain\">", out);
	markup_put(out, report_nested(report,
				      report->verdict ? text_write_verdict : text_write_threads));
	fputs("</pre><noscript>With scripts on, this file also shows every rank and stack."
	      "</noscript></main>\n<script id=\"view\" type=\"application/gzip\">",
	      out);
	put_base64(out, packed, size);
	fprintf(out, "</script>\n<script>\n%s%s</script>\n</html>\n", asset_report_script,
		asset_file_script);
}
