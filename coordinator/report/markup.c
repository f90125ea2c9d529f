// SPDX-License-Identifier: MIT
#include "coordinator/report/markup.h"

#include "base/text.h"

void markup_put(FILE *out, const char *text)
{
	for (; *text; text++) {
		/* U+FFFE and U+FFFF are good UTF-8, but XML has no way to write them. */
		if (text_starts_with(text, "\xef\xbf\xbe") ||
		    text_starts_with(text, "\xef\xbf\xbf")) {
			fputs("&#xfffd;", out);
			text += 2;
		} else if (strchr("&<>\"'", *text)) {
			fprintf(out, "&#%d;", *text);
		} else {
			fputc(*text, out);
		}
	}
}
